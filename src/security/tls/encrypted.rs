//! Decrypting password-protected private keys.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use md5::{Digest, Md5};
use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2::Kdf;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

use crate::security::der::Der;

/// Tools use 2,048 to 600,000 iterations. These limits keep a damaged file from taking hours or
/// gigabytes to decrypt.
const MAX_ITERATIONS: u32 = 2_000_000;
const MAX_SCRYPT_BLOCKS: u64 = 1 << 23;

const CONVERT: &str = "convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc -in FILE`";

pub fn wrong_password(password: &str) -> String {
    match password {
        "" => "is encrypted, and its password is not set".into(),
        _ => "cannot be decrypted: the password is wrong".into(),
    }
}

pub fn decrypt_pkcs8(der: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, String> {
    let old_scheme = || format!("is PKCS#8 under an old scheme such as PBE-SHA1-3DES; {CONVERT}");
    let info = EncryptedPrivateKeyInfoRef::try_from(der).map_err(|_| old_scheme())?;
    let is_affordable = match &info.encryption_algorithm.pbes2().ok_or_else(old_scheme)?.kdf {
        Kdf::Pbkdf2(it) => it.iteration_count <= MAX_ITERATIONS,
        Kdf::Scrypt(it) => {
            let factor = u64::from(it.block_size) * u64::from(it.parallelization);
            it.cost_parameter > 1 && it.cost_parameter.saturating_mul(factor) <= MAX_SCRYPT_BLOCKS
        }
        _ => false,
    };
    if !is_affordable {
        return Err(format!("asks for too much work to decrypt; {CONVERT}"));
    }
    let document = info.decrypt(password).map_err(|_| wrong_password(password))?;
    Ok(PrivatePkcs8KeyDer::from(document.as_bytes().to_vec()).into())
}

/// Decrypts a key in OpenSSL's `Proc-Type: 4,ENCRYPTED` format. `dek_info` is the cipher's name, a
/// comma and the IV in hex.
pub fn decrypt_legacy(dek_info: &str, bytes: Vec<u8>, password: &str) -> Result<Vec<u8>, String> {
    let (cipher, hex) = dek_info.split_once(',').unwrap_or_default();
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let iv: Option<Vec<_>> = (0..hex.len()).step_by(2).map(byte).collect();
    let iv = iv.filter(|iv| iv.len() >= 8).ok_or("has a damaged DEK-Info line")?;

    // EVP_BytesToKey with MD5, salted by the start of the IV.
    let round =
        |earlier: &[u8]| Md5::digest([earlier, password.as_bytes(), &iv[..8]].concat()).to_vec();
    let key = [round(&[]), round(&round(&[]))].concat();
    let plain = match cipher.to_uppercase().as_str() {
        "AES-128-CBC" => decrypt::<cbc::Decryptor<aes::Aes128>>(&key[..16], &iv, bytes),
        "AES-192-CBC" => decrypt::<cbc::Decryptor<aes::Aes192>>(&key[..24], &iv, bytes),
        "AES-256-CBC" => decrypt::<cbc::Decryptor<aes::Aes256>>(&key, &iv, bytes),
        "DES-EDE3-CBC" => decrypt::<cbc::Decryptor<des::TdesEde3>>(&key[..24], &iv, bytes),
        _ => {
            return Err(format!("is encrypted with {cipher:?}, which is not supported; {CONVERT}"));
        }
    };
    // One wrong password in 256 gives valid padding, so the result must also be DER.
    let is_der =
        |plain: &Vec<u8>| Der::parse(plain).is_some_and(|it| it.tag == 0x30 && it.whole == plain);
    plain.filter(is_der).ok_or_else(|| wrong_password(password))
}

fn decrypt<Mode: KeyIvInit + BlockModeDecrypt>(
    key: &[u8],
    iv: &[u8],
    mut bytes: Vec<u8>,
) -> Option<Vec<u8>> {
    Some(Mode::new_from_slices(key, iv).ok()?.decrypt_padded::<Pkcs7>(&mut bytes).ok()?.to_vec())
}
