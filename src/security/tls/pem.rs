//! Parsing PEM leniently, in the forms that people paste it in.
//!
//! Line breaks are ignored, since environment variables and YAML escape, fold and indent them. Each
//! block is cut out by its markers and reformatted for `rustls-pemfile`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls_pemfile::Item;

use super::encrypted::{decrypt_legacy, decrypt_pkcs8};
use super::material::Material;

pub const BEGIN: &str = "-----BEGIN";
const END: &str = "-----END";
const DASHES: &str = "-----";

/// Reads all PEM blocks. Keys are decrypted and kept only if `password` is `Some`, even if empty.
pub fn parse(text: &str, password: Option<&str>) -> Result<Material, String> {
    let mut material = Material::default();
    for block in text.split(BEGIN).skip(1) {
        let (label, rest) = block.split_once(DASHES).ok_or("has a BEGIN line that is cut short")?;
        let (body, _) = rest.split_once(END).ok_or("has a block without its END line")?;
        let words = words(body);
        let label = Vec::from_iter(label.split_whitespace()).join(" ");
        match (label.as_str(), password) {
            ("CERTIFICATE" | "X509 CERTIFICATE" | "TRUSTED CERTIFICATE", _) => {
                add(&mut material, "CERTIFICATE", &words.concat())?
            }
            ("ENCRYPTED PRIVATE KEY", Some(password)) => {
                material.keys.push(decrypt_pkcs8(&decode(&words)?, password)?)
            }
            ("PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY", Some(password)) => {
                match &words[..] {
                    [_, kind, _, cipher, base64 @ ..] if kind == "4,ENCRYPTED" => {
                        add(
                            &mut material,
                            &label,
                            &STANDARD.encode(decrypt_legacy(cipher, decode(base64)?, password)?),
                        )?;
                    }
                    _ => add(&mut material, &label, &words.concat())?,
                }
            }
            (other, _) => material.unusable = material.unusable.or(remedy(other)),
        }
    }
    Ok(material)
}

/// Splits at white space, at `\n` and `\r` written out, and at backslashes that continue a line.
fn words(body: &str) -> Vec<String> {
    let plain =
        body.replace("\\n", " ").replace("\\r", " ").replace("\\/", "/").replace(['\\', '"'], " ");
    plain.split_whitespace().map(String::from).collect()
}

fn decode(words: &[String]) -> Result<Vec<u8>, String> {
    STANDARD.decode(words.concat()).map_err(|_| NOT_BASE64.into())
}

/// Replaces the parser's own message, which would quote bytes that may be secret.
const NOT_BASE64: &str = "has a block that is not base64; it may have been cut or altered";

fn add(material: &mut Material, label: &str, base64: &str) -> Result<(), String> {
    let tidy = format!("{BEGIN} {label}{DASHES}\n{base64}\n{END} {label}{DASHES}\n");
    match rustls_pemfile::read_one_from_slice(tidy.as_bytes()) {
        Ok(Some((Item::X509Certificate(certificate), _))) => {
            material.add_certificate(&certificate)?
        }
        Ok(Some((Item::Pkcs1Key(key), _))) => material.keys.push(key.into()),
        Ok(Some((Item::Pkcs8Key(key), _))) => material.keys.push(key.into()),
        Ok(Some((Item::Sec1Key(key), _))) => material.keys.push(key.into()),
        _ => return Err(NOT_BASE64.into()),
    }
    Ok(())
}

/// The advice for an unusable block with this label, shown if the file holds nothing usable.
fn remedy(label: &str) -> Option<&'static str> {
    Some(match label {
        "OPENSSH PRIVATE KEY" => "an OpenSSH key; convert it with `ssh-keygen -p -m PKCS8 -f FILE`",
        "DSA PRIVATE KEY" => {
            "a DSA key, which TLS has dropped; make another with `openssl genpkey -algorithm RSA`"
        }
        "PKCS7" | "CMS" => "a PKCS#7 bundle; convert it with `openssl pkcs7 -print_certs -in FILE`",
        "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST" => {
            "a signing request; your CA makes the certificate from it"
        }
        "PUBLIC KEY" | "RSA PUBLIC KEY" => "a public key",
        _ => return None,
    })
}
