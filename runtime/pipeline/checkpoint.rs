//! One checkpoint for all the ranks, in the format of an unsplit model.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::Rank;
use crate::nn::Module;
use crate::optim::Optimizer;
use crate::store::{Checkpoint, checkpoint, write};
use crate::world::message::{Description, Topic};
use crate::{Device, Result, Tensor};

impl Rank {
    /// As [`Checkpoint::save`], for the whole model. Rank 0 writes the file, fetching one tensor at a time.
    pub fn save(
        &mut self,
        checkpoint: &Checkpoint,
        path: impl AsRef<Path>,
        model: &impl Module,
        optimizer: &Optimizer,
    ) -> Result<()> {
        self.together(|rank| {
            optimizer.ensure_suits(rank.share_of_state())?;
            rank.gather(path.as_ref(), checkpoint.notes(), model, checkpoint::tensors(model, optimizer)?)
        })
    }

    /// As [`store::save`](crate::store::save), for the whole model, and written in the same way.
    pub fn save_weights(&mut self, path: impl AsRef<Path>, model: &impl Module) -> Result<()> {
        self.together(|rank| rank.gather(path.as_ref(), HashMap::new(), model, write::tensors(model)?))
    }

    fn gather(
        &mut self,
        path: &Path,
        notes: HashMap<String, String>,
        model: &impl Module,
        tensors: BTreeMap<String, Tensor>,
    ) -> Result<()> {
        self.census.take(&mut self.mailbox, &self.place, "save", &model.params_and_buffers())?;
        let own = tensors.iter().map(|(name, tensor)| (name.clone(), Description::of(&tensor.meta()))).collect();
        let lists = self.meet("list what to save", own)?;
        if self.index() == 0 { self.write(notes, path, &tensors, lists) } else { self.serve(&tensors) }
    }

    /// As [`Checkpoint::load`], whatever the stages and replicas that saved it. Each rank reads its own part of the file,
    /// and none changes anything unless all have succeeded.
    pub fn load(
        &mut self,
        path: impl AsRef<Path>,
        model: &impl Module,
        optimizer: &mut Optimizer,
    ) -> Result<Checkpoint> {
        self.together(|rank| {
            let holders =
                rank.census.take_before_loading(&mut rank.mailbox, &rank.place, &model.params_and_buffers())?;
            let names = holders.into_keys().collect();
            rank.shard(optimizer)?;
            // On machines with disks of their own, one may have an older file.
            let confirm = |found: &Checkpoint| rank.meet(&format!("resume from step {}", found.step()), ()).map(drop);
            Checkpoint::load_if(path.as_ref(), model, optimizer, &names, confirm)
        })
    }

    fn write(
        &mut self,
        notes: HashMap<String, String>,
        path: &Path,
        own: &BTreeMap<String, Tensor>,
        lists: Vec<Vec<(String, Description)>>,
    ) -> Result<()> {
        let (mut contents, mut sources) = (BTreeMap::new(), BTreeMap::new());
        for (rank, list) in lists.iter().enumerate() {
            for (name, description) in list {
                contents.insert(name.clone(), description.meta()?);
                sources.entry(name.as_str()).or_insert(rank);
            }
        }
        let mailbox = &mut self.mailbox;
        write::write(path, notes, contents, |name| match sources[name] {
            0 => Ok(own[name].clone()),
            source => {
                mailbox.send(source, Topic::State, Some(name), Vec::new())?;
                Device::Cpu.scope(|| mailbox.receive_tensor(source, Topic::State, format_args!("`{name}`")))
            }
        })?;
        (1..lists.len()).try_for_each(|rank| mailbox.send(rank, Topic::State, None::<&str>, Vec::new()))
    }

    /// Sends rank 0 what it asks for, until it says that the file is in place.
    fn serve(&mut self, own: &BTreeMap<String, Tensor>) -> Result<()> {
        while let (Some(name), _) = self.mailbox.receive::<Option<String>>(0, Topic::State, "it to save")? {
            self.mailbox.send(0, Topic::State, (), vec![own.get(&name).cloned()])?;
        }
        Ok(())
    }
}
