fn main() {
    // See `fork::look_up` and `fork::fill_randomly`.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=getaddrinfo,--wrap=RAND_priv_bytes");
    }
}
