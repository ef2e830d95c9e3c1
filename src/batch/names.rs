//! The column of a batch's header keys. When all rows have the same keys, as is usual, a cached
//! column is reused.

use arrow_array::{Array, StringViewArray};
use arrow_buffer::Buffer;

use super::views::{Views, buffer_bytes};

/// A cached column that repeats one row's header keys.
#[derive(Default)]
pub struct Names {
    period: usize,
    cached: Option<StringViewArray>,
}

impl Names {
    /// Returns the keys as a string array if they are UTF-8 and repeat every `period` entries, or
    /// else `None`. Reusing the cached array saves validating each view and each key's UTF-8.
    pub fn find(
        &mut self,
        keys: &Views,
        buffers: &[Buffer],
        period: usize,
    ) -> Option<StringViewArray> {
        let views = keys.as_slice();
        let is_same = |(one, other): (&u128, &u128)| {
            // The low 64 bits of a view hold the length and the first four bytes.
            one == other
                || (*one as u64 == *other as u64
                    && buffer_bytes(*one, buffers)
                        .is_some_and(|it| Some(it) == buffer_bytes(*other, buffers)))
        };
        if period == 0
            || views.len() < 8 * period
            || !views.iter().zip(&views[period..]).all(is_same)
        {
            return None;
        }
        let text = |view: &u128| {
            let inline = &view.to_le_bytes()[4..];
            String::from_utf8(
                buffer_bytes(*view, buffers)
                    .unwrap_or_else(|| &inline[..*view as u32 as usize])
                    .into(),
            )
            .ok()
        };
        let names = views[..period].iter().map(text).collect::<Option<Vec<_>>>()?;
        let fits = |it: &StringViewArray| {
            self.period == period
                && it.len() >= views.len()
                && it.iter().flatten().take(period).eq(&names)
        };
        if !self.cached.as_ref().is_some_and(fits) {
            let (once, repeats) =
                (StringViewArray::from_iter_values(names), views.len().div_ceil(period));
            let all = StringViewArray::try_new(
                once.views().repeat(repeats).into(),
                once.data_buffers().to_vec(),
                None,
            );
            (self.period, self.cached) = (period, all.ok());
        }
        Some(self.cached.as_ref()?.slice(0, views.len()))
    }
}
