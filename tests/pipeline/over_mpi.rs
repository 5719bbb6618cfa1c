//! Starts this test binary again as the ranks of real MPI jobs, which talk through shared memory.

use std::process::Command;

use mpi::traits::{Communicator, Destination, Source};
use opforge::pipeline::{Output, Pipeline, Schedule, World};
use opforge::{DType, Result, Tensor};

use crate::faults::{self, FAULTS};
use crate::support::{Lab, sum_loss};
use crate::{memory, replica_faults, replicas, scenarios, training};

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
    match task.as_str() {
        "started by the program" => return beside_the_programs_own_messages(),
        "error outside a run" => return error_outside_a_run(),
        "garbage" if std::env::var("OMPI_COMM_WORLD_RANK").unwrap() == "0" => return send_garbage(),
        "alone" => return assert!(World::detect().unwrap_err().to_string().contains("MPI finds 1 of its processes")),
        _ => {}
    }
    let mut lab = Lab { world: World::mpi().unwrap(), folder: folder.into() };
    if let Err(error) = perform(&task, &mut lab) {
        // One write, so that the lines of different ranks do not mix.
        std::io::Write::write_all(&mut std::io::stderr(), format!("ended by: {error}\n").as_bytes()).unwrap();
        if task != "garbage" {
            wait_until_all_have_printed(&lab);
        }
        std::process::exit(1);
    }
}

/// As another program would that shares the job.
fn send_garbage() {
    let universe = mpi::initialize().unwrap();
    universe.world().duplicate().process_at_rank(1).send(&b"not a frame"[..]);
    std::thread::sleep(std::time::Duration::from_secs(60));
}

fn mean_of_indices(world: &mut World) -> Result<Vec<f64>> {
    Pipeline::new(Schedule::gpipe(1, 2)?).replicas(2).run_in(world, |rank| {
        let index = rank.index() as f64;
        Ok(rank.evaluate(&[(); 2], |_, _, ()| sum_loss(Tensor::scalar(index)))?.loss())
    })
}

fn beside_the_programs_own_messages() {
    let universe = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap().0;
    let own = universe.world();
    if own.rank() == 0 {
        own.process_at_rank(1).send(&b"the program's own"[..]);
    }
    for _ in 0..2 {
        assert_eq!(mean_of_indices(&mut World::detect().unwrap()).unwrap(), [0.5]);
    }
    assert!(own.rank() == 0 || own.any_process().receive_vec::<u8>().0 == b"the program's own");
}

/// As a `main` that returns an error: it is printed after the world has been dropped, and then the thread ends.
fn error_outside_a_run() {
    let main = || -> Result<Vec<f64>> {
        let mut world = World::detect()?;
        mean_of_indices(&mut world)?;
        opforge::ensure!(mpi::topology::SimpleCommunicator::world().rank() == 0, Io, "no such file");
        mean_of_indices(&mut world)
    };
    let error = main().unwrap_err();
    std::io::Write::write_all(&mut std::io::stderr(), format!("ended by: {error}\n").as_bytes()).unwrap();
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
        "all" => Ok([scenarios::ALL, memory::ALL, training::ALL, replicas::ALL]
            .concat()
            .iter()
            .map(|test| test(lab))
            .collect()),
        "death of a replica" => {
            replica_faults::provoke(world, |rank| replica_faults::step_with(rank, || die().map(drop)))
        }
        _ if let Some(index) = task.strip_prefix("replicas ") => {
            replica_faults::provoke(world, replica_faults::FAULTS[index.parse::<usize>().unwrap()].0)
        }
        "stall" => faults::stall(world, 2, 0),
        "stall among many" => faults::stall(world, 5, 2),
        "death" => {
            Pipeline::new(Schedule::one_f_one_b(3, 4)?).tie("tied").run_in(world, |rank| faults::step_with(rank, die))
        }
        "schedules" => Pipeline::new(Schedule::named(["gpipe", "1f1b"][communicator.rank() as usize], 2, 2)?)
            .run_in(world, |_| Ok(())),
        "garbage" => Pipeline::new(Schedule::gpipe(2, 1)?).run_in(world, |_| Ok(())),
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
    [1, 2, 3, 4, 6, 9].into_iter().for_each(|ranks| assert_succeeds(ranks, "all"));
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
    assert_fails(2, "garbage", "rank 1: from rank 0: malformed message", 1);
    assert_fails(3, "replicas 0", "2 replicas of a schedule of 2 need 4 ranks, but the MPI world has 3", 3);
}

#[test]
fn a_fault_in_a_replica_ends_every_process_with_its_cause() {
    for (index, (_, cause)) in replica_faults::FAULTS.iter().enumerate() {
        assert_fails(replica_faults::RANKS, &format!("replicas {index}"), cause, replica_faults::RANKS);
    }
    assert_fails(replica_faults::RANKS, "death of a replica", "signal 9", 0);
}

#[test]
fn a_program_may_start_mpi_and_keeps_its_own_messages() {
    assert_succeeds(2, "started by the program");
}

#[test]
fn an_error_outside_a_run_is_printed_and_ends_the_others() {
    let (succeeded, output) = job(2, "error outside a run");
    let lines = ["ended by: no such file", "ended by: rank 1 has ended without beginning this run"];
    assert!(!succeeded && lines.iter().all(|line| output.contains(line)), "{output}");
}

/// As under plain `srun -n4` with an MPI that cannot talk to Slurm.
#[test]
fn a_process_that_mpi_takes_to_be_alone_does_not_train() {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "over_mpi::a_rank", "--ignored"])
        .envs([
            ("SLURM_STEP_NUM_TASKS", "4"),
            ("RANK_TASK", "alone"),
            ("RANK_FOLDER", ""),
            ("OMPI_MCA_ess_singleton_isolated", "1"),
        ])
        .env("OMPI_MCA_btl", "self")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}
