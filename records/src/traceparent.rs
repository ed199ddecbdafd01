//! The W3C `traceparent` header.

/// Room for a later version, which may add fields.
const MAX_LENGTH: usize = 128;

/// Whether the text is `VERSION-TRACE-SPAN-FLAGS` in lower-case hex, with ids that are not zero.
pub fn is_traceparent(text: &str) -> bool {
    let is_hex = |field: &str, length| {
        field.len() == length && field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, length| is_hex(field, length) && field.bytes().any(|byte| byte != b'0');
    let mut fields = text.split('-');
    let [Some(version), Some(trace), Some(span), Some(flags), more] = std::array::from_fn(|_| fields.next()) else {
        return false;
    };
    let is_known_layout = is_hex(version, 2) && version != "ff" && (version != "00" || more.is_none());
    is_known_layout && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2) && text.len() <= MAX_LENGTH
}

#[test]
fn only_the_standard_form_counts() {
    let ids = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7";
    assert!(is_traceparent(&format!("00-{ids}-01")));
    assert!(is_traceparent(&format!("01-{ids}-01-later")));
    let zero_trace = format!("00-{}-00f067aa0ba902b7-01", "0".repeat(32));
    for text in [format!("00-{ids}-01-x"), format!("ff-{ids}-01"), format!("00-{ids}"), zero_trace, String::new()] {
        assert!(!is_traceparent(&text), "{text}");
    }
    assert!(!is_traceparent(&format!("00-{ids}-01").to_uppercase()));
}
