//! How an event's JSON is stored: as an LZ4 block, made against a dictionary of what events usually say.
//!
//! One event is too short to compress by itself, as most of it is field names that it has only once.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

/// This text is part of the stored format, so it can never change. It need not match today's events to be right.
const USUAL_TEXT: &str = concat!(
    r#""size":{"from":,"to":"publisher":{"from":"published":{"from":"trust":{"from":"scripts":{"postinstall":"#,
    r#""watchedBy":[{"file":"package-lock.json","locked":[""],"admits":true}]}"#,
    r#"","signals":["dormant","new-dependency","new-publisher"],"changes":{"dependencies":{"#,
    r#""":{"from":null,"to":"^"},"":{"from":"^","to":null}}},"placeholder":null,"watchedBy":[]}"#,
    r#"","publisher":"GitHub Actions","installScripts":false,"provenance":true,"type":"version.published","#,
    r#""trust":"trusted-publisher","trustedPublisherId":"oidc:"#,
    r#"","installScripts":false,"provenance":true,"type":"version.published","#,
    r#""trust":"provenance","trustedPublisherId":null,"previous":""#,
    r#"","installScripts":false,"provenance":false,"type":"version.published","#,
    r#""trust":"none","trustedPublisherId":null,"previous":""#,
    r#"","signals":[],"changes":{},"placeholder":null,"watchedBy":[]}"#,
    r#"","time":"202Z","seq":,"purl":"pkg:npm/%40","tarball":"https://registry."#,
    r#".tgz","integrity":"sha512-==","shasum":"","license":"MIT","publisher":""#,
);

/// The row has the event's id and name in columns of their own, so the block only refers to them.
fn dictionary(id: &[u8], name: &str) -> Vec<u8> {
    let mut digits = vec![0; id.len() * 2];
    hex::encode_to_slice(id, &mut digits).expect("each byte has room for its two digits");
    [USUAL_TEXT.as_bytes(), br#"{"id":""#, &digits, br#"","name":""#, name.as_bytes(), br#"","version":""#]
        .concat()
}

pub(super) fn pack(json: &str, id: &[u8], name: &str) -> Vec<u8> {
    compress_prepend_size_with_dict(json.as_bytes(), &dictionary(id, name))
}

/// It returns `None` if the block is damaged.
pub(super) fn unpack(block: &[u8], id: &[u8], name: &str) -> Option<String> {
    String::from_utf8(decompress_size_prepended_with_dict(block, &dictionary(id, name)).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use npmtail_model::names::digest;

    use super::*;

    #[test]
    fn any_text_comes_back_as_it_went_in() {
        for json in ["", "{}", r#"{"id":"0102","name":"é"}"#, &"x".repeat(100_000)] {
            assert_eq!(unpack(&pack(json, &[1, 2], "é"), &[1, 2], "é").as_deref(), Some(json));
        }
    }

    #[test]
    fn the_dictionary_is_the_one_that_stored_events_were_packed_with() {
        let dictionary = String::from_utf8(dictionary(&[1], "a")).unwrap();
        assert_eq!(hex::encode(&digest(&[&dictionary])[..8]), "cb4e622370c9403d");
    }
}
