fn main() -> std::process::ExitCode {
    yog::main()
}
