fn main() {
    dropgate_schemas::codegen::build("../../schemas/contracts");
}
