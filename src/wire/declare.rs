//! The macros that declare messages.

/// Declares structs with their encoding.
///
/// A field reads `name: Type [versions] tag N = default`, and all but the name and the type may
/// be left out. Outside its versions a field is not written, and reads as its default.
macro_rules! messages {
    ($(
        $(#[$doc:meta])*
        struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty $([$versions:expr])? $(as tag $tag:literal)? $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: messages!(@or $($default)?, Default::default()),)* }
            }
        }

        impl $crate::wire::Field for $name {
            fn read(reader: &mut $crate::wire::Reader) -> Result<Self, $crate::wire::DecodeError> {
                let mut message = Self::default();
                $(if messages!(@has reader.version(), $($versions)?) && messages!(@plain $($tag)?) {
                    message.$field = reader.read()?;
                })*
                reader.tagged_fields(|_tag, _reader| {
                    $($(if _tag == $tag {
                        message.$field = _reader.read()?;
                    })?)*
                    Ok(())
                })?;
                Ok(message)
            }

            fn write(&self, writer: &mut $crate::wire::Writer) {
                #[allow(unused_mut, reason = "few messages have tagged fields")]
                let mut tagged = Vec::new();
                $(if messages!(@has writer.version(), $($versions)?) {
                    if messages!(@plain $($tag)?) {
                        self.$field.write(writer);
                    }
                    $(if self.$field != Self::default().$field {
                        tagged.push(($tag, writer.detached(&self.$field)));
                    })?
                })*
                writer.tagged_fields(tagged);
            }
        }

        #[cfg(test)]
        impl $crate::wire::oracle::Sample for $name {
            fn sample(_: &str, sampler: &mut $crate::wire::oracle::Sampler) -> Self {
                let mut message = Self::default();
                $(if messages!(@has sampler.version, $($versions)?) {
                    message.$field = <$type>::sample(stringify!($field), sampler);
                })*
                message
            }
        }
    )*};

    (@or , $fallback:expr) => { $fallback };
    (@or $value:expr, $fallback:expr) => { $value };
    (@has $version:expr,) => { true };
    (@has $version:expr, $versions:expr) => { ($versions).contains(&$version) };
    (@plain) => { true };
    (@plain $tag:literal) => { false };
}

/// Pairs a request with its key, versions and response. Further items go into the `Request` impl.
macro_rules! request {
    (
        $name:literal, key $key:literal, versions $versions:expr, flexible from $flexible:expr,
        $request:ty => $response:ty $(, $($items:item)+)?
    ) => {
        impl $crate::wire::Request for $request {
            type Response = $response;

            const KEY: i16 = $key;
            const NAME: &'static str = $name;
            const VERSIONS: std::ops::RangeInclusive<i16> = $versions;
            const FLEXIBLE_FROM: i16 = $flexible;

            $($($items)+)?
        }
    };
}

/// Implements `Response` from a `throttle_time_ms` field, and an `error_code` field unless an
/// expression gives the code.
macro_rules! response {
    ($response:ty) => {
        response!($response, |response| response.error_code);
    };
    ($response:ty, |$this:pat_param| $error_code:expr) => {
        impl $crate::wire::Response for $response {
            fn throttle_time_ms(&self) -> i32 {
                self.throttle_time_ms
            }

            fn error_code(&self) -> $crate::wire::ErrorCode {
                let $this = self;
                $error_code
            }
        }
    };
}

pub(super) use {messages, request, response};
