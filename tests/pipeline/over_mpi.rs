//! Starts this test binary again as the ranks of real MPI jobs, which talk through shared memory.

use std::process::Command;

use mpi::traits::{Communicator, Destination};
use opforge::pipeline::{Output, Pipeline, Schedule, World};
use opforge::{DType, Result, Tensor};

use crate::faults::{self, FAULTS};
use crate::support::Lab;
use crate::{memory, scenarios, training};

/// Whether the job succeeded, and what it printed.
fn job(ranks: usize, task: &str) -> (bool, String) {
    let (folder, options) =
        (tempfile::tempdir().unwrap(), "--oversubscribe --bind-to none --timeout 300 --mca btl self,vader");
    let output = Command::new("mpirun")
        .args(options.split(' '))
        .args(["--mca", "oob_tcp_if_include", "lo", "-n", &ranks.to_string()])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "over_mpi::a_rank", "--ignored", "--nocapture"])
        .envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"), ("RANK_TASK", task)])
        .env("RANK_FOLDER", folder.path())
        .output()
        .expect("the feature `mpi` is tested with OpenMPI's mpirun");
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
#[ignore = "runs only as a process of the other tests' jobs"]
fn a_rank() {
    let (Ok(task), Some(folder)) = (std::env::var("RANK_TASK"), std::env::var_os("RANK_FOLDER")) else { return };
    let mut lab = Lab { world: World::detect().unwrap(), folder: folder.into() };
    if let Err(error) = perform(&task, &mut lab) {
        // One write, so that the lines of different ranks do not mix.
        std::io::Write::write_all(&mut std::io::stderr(), format!("ended by: {error}\n").as_bytes()).unwrap();
        wait_until_all_have_printed(&lab);
        std::process::exit(1);
    }
}

/// The launcher kills the other processes as soon as one has failed.
fn wait_until_all_have_printed(lab: &Lab) {
    std::fs::write(lab.folder.join(std::process::id().to_string()), "").unwrap();
    while Some(std::fs::read_dir(&lab.folder).unwrap().count()) < lab.world.processes() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

fn perform(task: &str, lab: &mut Lab) -> Result<Vec<()>> {
    let (world, communicator) = (&mut lab.world, mpi::topology::SimpleCommunicator::world());
    match task {
        "all" => Ok([scenarios::ALL, memory::ALL, training::ALL].concat().iter().map(|test| test(lab)).collect()),
        "stall" => faults::stall(world, 2, 0),
        "stall among many" => faults::stall(world, 5, 2),
        "death" => {
            Pipeline::new(Schedule::one_f_one_b(3, 4)?).tie("tied").run_in(world, |rank| faults::step_with(rank, die))
        }
        "schedules" => Pipeline::new(Schedule::named(["gpipe", "1f1b"][communicator.rank() as usize], 2, 2)?)
            .run_in(world, |_| Ok(())),
        "garbage" => {
            if communicator.rank() == 0 {
                communicator.process_at_rank(1).send(&b"not a frame"[..]);
            }
            Pipeline::new(Schedule::gpipe(2, 1)?).run_in(world, |_| Ok(()))
        }
        "large" => Pipeline::new(Schedule::gpipe(2, 1)?).run_in(world, |rank| {
            const LEN: i64 = 9_000_000;
            let report = rank.evaluate(&[()], |_, inputs, ()| match inputs.first() {
                None => Ok(Tensor::arange(0, LEN)?.into()),
                Some(numbers) => Ok(numbers.eq(Tensor::arange(0, LEN)?)?.cast(DType::I64)?.sum()?.into()),
            })?;
            assert_eq!(report.outputs()[0][0].item::<i64>()?, LEN);
            Ok(())
        }),
        index => FAULTS[index.parse::<usize>().unwrap()].provoke(world),
    }
}

fn die() -> Result<Output> {
    Command::new("sh").args(["-c", &format!("kill -KILL {}", std::process::id())]).status()?;
    unreachable!("the process has been killed")
}

fn assert_succeeds(ranks: usize, task: &str) {
    let (succeeded, output) = job(ranks, task);
    assert!(succeeded && output.matches("1 passed").count() == ranks, "{output}");
}

/// `told` is how many ranks at least must have printed the cause.
fn assert_fails(ranks: usize, task: &str, cause: &str, told: usize) {
    let (succeeded, output) = job(ranks, task);
    let count = output.lines().filter(|line| line.contains("ended by") && line.contains(cause)).count();
    assert!(
        !succeeded && count >= told && output.contains(cause) && !output.contains("updated its weight"),
        "{cause}: {output}"
    );
}

#[test]
fn everything_that_passes_on_threads() {
    (1..=4).for_each(|ranks| assert_succeeds(ranks, "all"));
}

#[test]
fn a_message_of_several_pieces() {
    assert_succeeds(2, "large");
}

#[test]
fn p14_each_fault_ends_every_process_with_its_cause() {
    std::thread::scope(|scope| {
        for (index, fault) in FAULTS.iter().enumerate() {
            scope.spawn(move || assert_fails(faults::RANKS, &index.to_string(), fault.1, faults::RANKS));
        }
    });
}

#[test]
fn p14_a_killed_or_stalled_rank_ends_the_job() {
    assert_fails(3, "death", "signal 9", 0);
    assert_fails(2, "stall", faults::STALLED, 2);
    let (_, output) = job(5, "stall among many");
    let errors: Vec<_> = output.lines().filter(|line| line.contains("ended by")).collect();
    assert!(errors.len() == 5 && errors.iter().all(|error| faults::blames(error, 2)), "{output}");
}

#[test]
fn ranks_that_do_not_belong_together_are_refused() {
    assert_fails(2, "0", "the schedule has 3 ranks, but the MPI world has 2", 2);
    assert_fails(2, "schedules", "ranks disagree", 2);
    assert_fails(2, "garbage", "rank 1: from rank 0: malformed message", 2);
}
