/// The time in milliseconds since 1970, as Kafka counts it.
pub fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
