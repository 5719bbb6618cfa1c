//! Schedules as data: the validator and the simulator.

use opforge::Result;
use opforge::pipeline::{Costs, Schedule, Simulation};

fn bubble(simulation: &Simulation) -> f64 {
    simulation.idle_times().into_iter().fold(0.0, f64::max)
}

#[test]
fn every_built_in_schedule_is_valid_at_every_small_size() -> Result<()> {
    for (ranks, microbatches) in (1..=9).flat_map(|ranks| (1..=20).map(move |count| (ranks, count))) {
        for name in Schedule::NAMES {
            let schedule = Schedule::named(name, ranks, microbatches)?;
            assert_eq!((schedule.name(), schedule.ranks(), schedule.microbatches()), (*name, ranks, microbatches));
        }
        for chunks in 1..=4 {
            assert_eq!(Schedule::interleaved(ranks, microbatches, chunks)?.stages(), ranks * chunks);
        }
    }
    Ok(())
}

#[test]
fn idle_time_and_memory_meet_the_published_formulas() -> Result<()> {
    let (f, i, w) = (4.0, 5.0, 3.0);
    let small = (1..=6).flat_map(|ranks| (1..=18).map(move |count| (ranks, count)));
    for (p, m) in small.chain([(16, 31), (16, 64), (33, 99), (64, 64), (64, 127), (64, 512)]) {
        let (costs, others) = (Costs::new(f, i, w), (p - 1) as f64);

        let gpipe = Schedule::gpipe(p, m)?.simulate(costs)?;
        assert_eq!((bubble(&gpipe), gpipe.peak_microbatches()), (others * (f + i + w), vec![m; p]));

        let one_f_one_b = Schedule::one_f_one_b(p, m)?.simulate(costs)?;
        assert_eq!([bubble(&one_f_one_b), one_f_one_b.duration()], [bubble(&gpipe), (m as f64 + others) * (f + i + w)]);
        assert!(one_f_one_b.peak_microbatches().into_iter().eq((0..p).map(|rank| m.min(p - rank))));

        for chunks in [2, 4].into_iter().filter(|_| m % p == 0) {
            let v = chunks as f64;
            let interleaved = Schedule::interleaved(p, m, chunks)?.simulate(Costs::new(f / v, i / v, w / v))?;
            assert_eq!(bubble(&interleaved), others * (f + i + w) / v, "{p} ranks, {m} microbatches");
        }

        let zb_h1 = Schedule::zb_h1(p, m)?.simulate(costs)?;
        assert!(m < p || bubble(&zb_h1) == others * (f + i - w), "{p} ranks, {m} microbatches");
        assert_eq!(zb_h1.peak_microbatches(), vec![m.min(p); p]);

        // Its stages are half as large, so this is the memory of 1F1B's first rank.
        let zb_v = Schedule::zb_v(p, m)?.simulate(Costs::default())?;
        assert!(m < 2 * p - 1 || bubble(&zb_v) == 0.0, "{p} ranks, {m} microbatches");
        assert!(zb_v.peak_microbatches().iter().all(|&held| held <= 2 * p));

        assert_eq!(Schedule::forward_only(p, m)?.simulate(costs)?.duration(), (m as f64 + others) * f);
    }
    Ok(())
}

#[test]
fn the_validator_names_the_action_at_fault() {
    let cases = [
        ("", "it has no ranks"),
        ("0F0 0B0 \n 1F0", "1B0 is missing"),
        ("0F0 0F2", "0F1 is missing"),
        ("0F0 \n 2F0", "1F0 is missing"),
        ("0F18446744073709551615", "0F0 is missing"),
        ("0F0 0I0", "0W0 is missing"),
        ("0F0 0B0 0F0", "0F0 is repeated"),
        ("0F0 0B0 0W0", "0W0 repeats a part of 0B0"),
        ("0F0 \n 0B0", "0B0 is on rank 1, but its stage is on rank 0"),
        ("0F0 0W0 0I0", "deadlock: 0W0 on rank 0 waits for 0I0"),
        (
            "0F0 0B0 0F1 0B1 \n 1F0 1F1 1I0 1W0 1B1",
            "deadlock: 0B0 on rank 0 waits for 1I0; 1F1 on rank 1 waits for 0F1",
        ),
    ];
    for (text, cause) in cases {
        assert_eq!(text.parse::<Schedule>().unwrap_err().to_string(), format!("invalid schedule: {cause}"));
    }
    assert!("0X0".parse::<Schedule>().unwrap_err().to_string().starts_with("`0X0` is not an action"));
    for (ranks, microbatches) in [(0, 1), (1, 0), (usize::MAX, 1), (2, usize::MAX)] {
        assert!(Schedule::zb_v(ranks, microbatches).is_err());
    }
}

#[test]
fn a_chart_shows_each_action_at_its_time() -> Result<()> {
    let schedule = Schedule::one_f_one_b(2, 2)?;
    let chart = "\
0F0 0F1         0B0----     0B1----
    1F0 1B0---- 1F1 1B1----

duration 9, bubble 3, speed-up 1.33
rank 0: idle 3, peak microbatches 2
rank 1: idle 0, peak microbatches 1
";
    assert_eq!(schedule.simulate(Costs::default())?.to_string(), chart);
    assert_eq!(schedule.simulate(Costs::default().latency(0.5))?.duration(), 10.0);
    assert!(schedule.simulate(Costs::new(f64::NAN, 1.0, 1.0)).is_err());

    let svg = schedule.simulate(Costs::default())?.to_svg();
    assert!(
        svg.contains(r#"<rect x="120.0" y="18" width="60.0""#)
            && svg.contains(r#"x="150.0" y="34" text-anchor="middle">0B0<"#)
    );
    Ok(())
}
