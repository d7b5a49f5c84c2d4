fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The tests start a debug build tens of thousands of times, and as a position-independent program it has a
    // quarter of a million addresses to fill in at each start.
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "debug") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
