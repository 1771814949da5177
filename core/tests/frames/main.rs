//! Checks that no frame, however damaged, stops a shard. `core/fuzz` takes the same search further.

#![allow(clippy::unwrap_used, clippy::panic)]

mod victim;

use rollcall_model::ServiceKey;
use victim::{FRAMES, survives};

#[test]
fn real_frames_are_taken_and_cut_or_newer_ones_refused() {
    assert!(FRAMES.len() >= 7, "{} frames are not one of each kind", FRAMES.len());
    for (index, frame) in (0..).zip(FRAMES.iter()) {
        assert!(!survives(&[index]));
        assert!(survives(&[&[index | 0x80], &frame[..34]].concat()));
        assert!(survives(&[&[index | 0x80, frame[0] + 1], &frame[1..]].concat()));
    }
}

#[test]
fn damaged_frames_do_no_harm() {
    let mut random = fastrand::Rng::with_seed(8848);
    let mut refused = 0;
    for _ in 0..5000 {
        let index = random.usize(..FRAMES.len());
        let mut input = vec![0; 1 + FRAMES[index].len()];
        for _ in 0..random.usize(1..4) {
            let at = random.usize(1..input.len());
            let noise = random.u8(..);
            let end = input.len().min(at + random.choice([1, 1, 8]).unwrap());
            input[at..end].fill(noise);
        }
        input[0] = index as u8;
        refused += usize::from(survives(&input));
    }
    // Many frames must be refused and many accepted, or the test would miss either the validation
    // or the code behind it.
    assert!((500..4500).contains(&refused), "{refused} were refused");
}

/// Nodes of different releases must agree on where a service belongs.
#[test]
fn the_hash_is_xxh3_of_the_full_name() {
    let hash = ServiceKey::new("", "", "pay").unwrap().stable_hash();
    assert_eq!(hash, xxhash_rust::xxh3::xxh3_64(b"public##DEFAULT_GROUP@@pay"));
}
