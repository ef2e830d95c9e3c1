//! Choosing the rustls crypto provider.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub fn built_in() -> Result<Arc<CryptoProvider>, String> {
    available().map(Arc::new).ok_or_else(|| {
        "cannot be used on this CPU: the built-in cryptography needs AES, AVX2 and ADX on x86-64, \
         or AES and SHA-2 on aarch64; build kafletch with `--features ring`, or pass a provider \
         to `Security::crypto_provider`"
            .into()
    })
}

/// The built-in provider, if this CPU supports it. graviola panics on a CPU that lacks an
/// instruction, so support is checked first.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, which no broker needs")]
fn available() -> Option<CryptoProvider> {
    cfg_select! {
        feature = "ring" => Some(rustls::crypto::ring::default_provider()),
        any(target_arch = "x86_64", target_arch = "aarch64") => {
            graviola::util::is_cpu_supported().then(rustls_graviola::default_provider)
        }
        _ => None,
    }
}
