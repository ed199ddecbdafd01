//! The whole judge against apache-avro's decoding alone, on the same records.

use std::hint::black_box;
use std::time::Instant;

use apache_avro::reader::datum::GenericDatumReader;
use dropgate_schemas::{Contracts, Judge};

use crate::spread;
use crate::workload::Workload;

const ROUNDS: usize = 21;
const STAGED_AT: i64 = 1_800_000_000_000;

pub fn run() {
    let contracts = Contracts::from_files(&Contracts::REFERENCE_FILES).unwrap();
    let contract = contracts.find("step_drop").unwrap();
    println!("| record | judge, µs | apache-avro decode, µs | ratio |\n| --- | --- | --- | --- |");
    for workload in [Workload::small(), Workload::medium()] {
        let schema = apache_avro::Schema::parse_str(&std::fs::read_to_string(workload.schema_file()).unwrap()).unwrap();
        let reader = GenericDatumReader::builder(&schema).build().unwrap();
        let mut judge = Judge::default();
        let micros_each = |work: &mut dyn FnMut(usize, &[u8])| {
            let began = Instant::now();
            workload.datums.iter().enumerate().for_each(|(number, datum)| work(number, datum));
            began.elapsed().as_secs_f64() * 1e6 / workload.datums.len() as f64
        };
        let round = |_| {
            let ours = micros_each(&mut |number, datum| {
                assert_eq!(judge.judge(contract, datum, STAGED_AT).passed(), number % 50 != 49);
            });
            (ours, micros_each(&mut |_, mut datum| drop(black_box(reader.read_value(&mut datum).unwrap()))))
        };
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let ours = spread(ours);
        let theirs = spread(theirs);
        let cell = |[median, min, max]: [f64; 3]| format!("{median:.2} ({min:.2}-{max:.2})");
        println!("| {} B | {} | {} | {:.2} |", workload.mean_bytes(), cell(ours), cell(theirs), ours[0] / theirs[0]);
    }
}
