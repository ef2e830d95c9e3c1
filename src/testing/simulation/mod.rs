//! The consumer's state machines against the model of a cluster, on a fake clock.
//!
//! A script of bytes chooses every event: members join, stall and die, requests are lost or late,
//! acks and undos come in any order, and leaders move. The `checker` watches each step. When the
//! script ends the faults stop, and the group must settle with every record acked and committed.

mod checker;
mod member;
mod network;
mod world;

pub use world::run;

/// The bytes that make all the choices of one run.
struct Script<'a>(&'a [u8]);

impl Script<'_> {
    /// Chooses a number below `count`. After the script's end it is always 0, the harmless choice.
    fn below(&mut self, count: usize) -> usize {
        self.0.split_off_first().map_or(0, |byte| usize::from(*byte) % count)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    /// `KAFLETCH_SEEDS=5..9` runs others. With just one, it logs every call and reply.
    #[test]
    fn nothing_is_lost_and_the_group_settles_whatever_happens() {
        let seeds = std::env::var("KAFLETCH_SEEDS").unwrap_or("0..3000".into());
        let (first, end) = seeds.split_once("..").unwrap();
        let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
        #[cfg(feature = "cli")]
        if seeds.clone().count() == 1 {
            tracing_subscriber::fmt()
                .with_max_level(tracing::Level::TRACE)
                .without_time()
                .with_target(false)
                .init();
        }
        std::thread::scope(|scope| {
            for half in 0..2 {
                let seeds = seeds.clone().skip(half).step_by(2);
                scope.spawn(|| {
                    for seed in seeds {
                        let mut rng = fastrand::Rng::with_seed(seed);
                        let script: Vec<_> =
                            (0..rng.usize(100..1200)).map(|_| rng.u8(..)).collect();
                        let outcome = catch_unwind(|| super::run(&script));
                        assert!(
                            outcome.is_ok(),
                            "to repeat this, set KAFLETCH_SEEDS={seed}..{}",
                            seed + 1
                        );
                    }
                });
            }
        });
    }
}
