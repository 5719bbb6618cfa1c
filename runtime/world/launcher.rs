//! Tells from the environment whether this process is one of several.

use crate::{Error, ErrorKind, Result, bail};

const OVERRIDE: &str = "OPFORGE_WORLD";

/// What a variable says of the job.
#[derive(Clone, Copy)]
enum Says {
    Size,
    /// Only that there is one.
    Presence,
}

/// The first that is set decides. MPI's own launchers come before Slurm, since they may run inside one of its steps.
/// Slurm comes before the variables that its plugins set even for a single task.
const VARIABLES: [(&str, Says); 6] = [
    ("OMPI_COMM_WORLD_SIZE", Says::Size),
    ("PMI_SIZE", Says::Size),
    ("PMI_PORT", Says::Presence),
    ("SLURM_STEP_NUM_TASKS", Says::Size),
    ("PMIX_RANK", Says::Presence),
    ("PMI_RANK", Says::Presence),
];

/// The sign that this process should join an MPI job.
#[derive(Debug)]
pub(super) struct Launch {
    /// As `NAME=VALUE`.
    sign: String,
    /// The fewest processes that the job can have.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(super) least: usize,
}

impl Launch {
    pub(super) fn detect(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let set = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let number = |name: &str| set(name)?.trim().parse::<usize>().ok();
        match set(OVERRIDE).as_deref().map(str::trim) {
            Some("threads") => return Ok(None),
            Some("mpi") => return Ok(Some(Self { sign: format!("{OVERRIDE}=mpi"), least: 1 })),
            Some(other) => bail!(Argument, "{OVERRIDE} must be `threads` or `mpi`, not `{other}`"),
            None => {}
        }
        let by_rank = ["PMIX_RANK", "PMI_RANK"].into_iter().filter_map(number).max().unwrap_or(0).saturating_add(1);
        let launch = |(name, says): (&str, Says)| {
            let (sign, size) = (format!("{name}={}", set(name)?), number(name).filter(|_| matches!(says, Says::Size)));
            Some((size != Some(1) || by_rank > 1).then(|| Self { sign, least: size.unwrap_or(1).max(by_rank) }))
        };
        Ok(VARIABLES.into_iter().find_map(launch).flatten())
    }

    pub(super) fn refusal(&self, why: impl std::fmt::Display) -> Error {
        let (sign, help) = (&self.sign, format!("if each process is meant to train alone, set {OVERRIDE}=threads"));
        Error::new(ErrorKind::Pipeline, format_args!("{sign} asks for an MPI job, but {why}\n  help: {help}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn least(environment: &str) -> Result<Option<usize>> {
        let variable =
            |name: &str| environment.split(' ').find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()));
        Ok(Launch::detect(variable)?.map(|launch| launch.least))
    }

    #[test]
    fn each_launcher_is_read_as_it_means() {
        for (launcher, environment, expected) in [
            ("none", "", None),
            ("sbatch, with no step", "SLURM_NTASKS=4", None),
            ("mpirun", "OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=0", Some(4)),
            ("mpirun -n 1", "OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", None),
            ("mpirun in a step", "SLURM_STEP_NUM_TASKS=1 OMPI_COMM_WORLD_SIZE=4", Some(4)),
            ("mpiexec", "PMI_SIZE=2 PMI_RANK=1", Some(2)),
            ("mpiexec -pmi-port in a step", "SLURM_STEP_NUM_TASKS=1 PMI_PORT=node:4000", Some(1)),
            ("plain srun -n4", "SLURM_STEP_NUM_TASKS=4", Some(4)),
            ("srun --mpi=pmix -n1", "SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", None),
            ("srun --mpi=pmi2 -n1", "SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMI_RANK=0", None),
            ("one that gives only a rank", "PMI_RANK=2", Some(3)),
            ("a sweep of four runs", "SLURM_STEP_NUM_TASKS=4 OPFORGE_WORLD=threads", None),
            ("one that sets nothing", "OPFORGE_WORLD=mpi", Some(1)),
        ] {
            assert_eq!(least(environment).unwrap(), expected, "{launcher}");
        }
        assert!(least("OPFORGE_WORLD=nccl").unwrap_err().to_string().contains("`threads` or `mpi`"));
    }
}
