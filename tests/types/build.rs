fn main() {
    dropgate_schemas::codegen::build("contracts");
}
