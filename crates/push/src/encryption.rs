//! The encryption of RFC 8291, as a single record.

use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::agreement::{ECDH_P256, EphemeralPrivateKey, UnparsedPublicKey, agree_ephemeral};
use ring::error::Unspecified;
use ring::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};
use ring::rand::{SystemRandom, generate};

use crate::Subscription;

const RECORD_BYTES: u32 = 4096;
const LAST_RECORD: u8 = 2;

pub fn encrypt(to: &Subscription, content: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let random = SystemRandom::new();
    let private = EphemeralPrivateKey::generate(&ECDH_P256, &random)?;
    let public = private.compute_public_key()?;
    let shared = agree_ephemeral(private, &UnparsedPublicKey::new(&ECDH_P256, to.key()), |it| {
        Salt::new(HKDF_SHA256, to.secret()).extract(it)
    })?;
    let material: [u8; 32] = expand(&shared, &[b"WebPush: info\0", to.key(), public.as_ref()])?;

    let salt: [u8; 16] = generate(&random)?.expose();
    let salted = Salt::new(HKDF_SHA256, &salt).extract(&material);
    let key: [u8; 16] = expand(&salted, &[b"Content-Encoding: aes128gcm\0"])?;
    let nonce = Nonce::assume_unique_for_key(expand(&salted, &[b"Content-Encoding: nonce\0"])?);
    let mut record = [content, &[LAST_RECORD]].concat();
    LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key)?).seal_in_place_append_tag(
        nonce,
        Aad::empty(),
        &mut record,
    )?;
    let key_length = u8::try_from(public.as_ref().len()).map_err(|_| Unspecified)?;
    Ok([&salt[..], &RECORD_BYTES.to_be_bytes(), &[key_length], public.as_ref(), &record].concat())
}

fn expand<const N: usize>(key: &Prk, info: &[&[u8]]) -> Result<[u8; N], Unspecified> {
    struct Length(usize);
    impl KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    let mut output = [0; N];
    key.expand(info, Length(N))?.fill(&mut output).map(|()| output)
}
