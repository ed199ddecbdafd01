use dropgate_testkit::{Checker, Record, check_exactly_once};

#[test]
fn the_check_of_the_books_catches_each_kind_of_fault() {
    let staging: Vec<_> = (0..3).map(|offset| Record { offset, ..Record::of([offset as u8]) }).collect();
    let copy =
        |at: usize| staging[at].clone().with_header("dropgate.origin", Some(format!("staging/0/{at}").as_bytes()));
    let check = |sink: &[Record], dead: &[Record]| {
        check_exactly_once(&staging, sink, dead, |record| record.offset == 2).err().unwrap_or_default()
    };
    assert_eq!(check(&[copy(0), copy(1)], &[copy(2)]), "");
    assert_eq!(check(&[copy(0)], &[copy(2)]), "0/1 is lost");
    assert_eq!(check(&[copy(0), copy(1), copy(1)], &[copy(2)]), "0/1 is doubled");
    assert_eq!(check(&[copy(1), copy(0)], &[copy(2)]), "0/0 is out of order");
    assert_eq!(check(&[copy(0), copy(1), copy(2)], &[]), "0/2 is in the wrong topic");
    assert_eq!(check(&[copy(0), copy(1).keyed("")], &[copy(2)]), "0/1 is changed");
    assert_eq!(check(&[copy(0), copy(1).on(1)], &[copy(2)]), "0/1 is moved to another partition or time");
}

#[test]
fn the_check_of_the_books_catches_each_kind_of_false_verdict() {
    let check = |verdicts: &[(&str, bool)]| {
        let mut checker = Checker::default();
        let staged = Record::of("x").with_header("dropgate.wait", Some(b"token"));
        checker.staged(&staged, false);
        checker.copied(&staged.with_header("dropgate.origin", Some(b"staging/0/0")), true);
        for (token, accepted) in verdicts {
            checker
                .verdict(&Record::of(format!(r#"{{"origin": "staging/0/0", "accepted": {accepted}}}"#)).keyed(*token));
        }
        checker.end_of_verdicts();
        String::from_iter(checker.close().0.into_keys())
    };
    assert_eq!(check(&[("token", true)]), "");
    assert_eq!(check(&[]), "without its verdict");
    assert_eq!(check(&[("token", false)]), "given the wrong verdict");
    for verdicts in [&[("other", true)][..], &[("token", true); 2]] {
        assert_eq!(check(verdicts), "given a second verdict, or one under another token");
    }
}
