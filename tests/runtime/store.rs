//! Weights and checkpoints on disk.

use std::fs;

use opforge::memory::Ledger;
use opforge::nn::{Init, Linear, Module, Params};
use opforge::optim::{AdamW, Optimizer};
use opforge::random::{self, Stream};
use opforge::store::{self, Checkpoint, Weights};
use opforge::{DType, ErrorKind, Param, Result, Tensor};

fn model(init: &Init, outputs: usize) -> Result<[Linear; 2]> {
    Ok([Linear::new(&init.at(0), 3, 4)?, Linear::new(&init.at(1), 4, outputs)?])
}

fn snapshot(model: &impl Module) -> Vec<Vec<f64>> {
    model.params().iter().map(|(_, param)| param.tensor().cast(DType::F64).unwrap().to_vec().unwrap()).collect()
}

pub fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn every_dtype_and_odd_shape_comes_back() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("weights");
    let build = |start: i64| -> Result<Vec<Param>> {
        let numbers = Tensor::arange(start, start + 6)?.reshape([2, 3])?.transpose(0, 1)?;
        let mut tensors = vec![numbers.slice((0, 0))?, numbers.slice(..0)?];
        tensors.extend(DType::ALL.iter().map(|&dtype| numbers.cast(dtype).unwrap()));
        tensors.into_iter().map(Param::frozen).collect()
    };
    let (saved, loaded) = (build(0)?, build(-3)?);
    store::save(&path, &saved)?;
    Weights::open(&path)?.load_into(&loaded)?;
    assert_eq!(snapshot(&loaded), snapshot(&saved));
    assert_eq!(fs::read_dir(&folder)?.count(), 1);
    Ok(())
}

#[test]
fn small_integers_lie_in_a_file_as_the_format_says() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("weights");
    let header = r#"{"wide":{"dtype":"I32","shape":[1],"data_offsets":[0,4]},
        "signed":{"dtype":"I8","shape":[2],"data_offsets":[4,6]},
        "bytes":{"dtype":"U8","shape":[3],"data_offsets":[6,9]}}"#;
    fs::write(&path, with_header(header, &[0xfe, 0xff, 0xff, 0xff, 0x80, 0x7f, 0, 2, 0xff]))?;
    let (weights, ledger) = (Weights::open(&path)?, Ledger::new());
    let bytes = ledger.scope(|| weights.read("bytes"))?;
    assert_eq!((bytes.to_integers::<u8>()?, ledger.state_bytes()), (vec![0, 2, 255], 3));
    assert_eq!(weights.read("signed")?.to_integers::<i8>()?, [-128, 127]);
    assert_eq!(weights.read("wide")?.to_integers::<i32>()?, [-2]);
    Ok(())
}

#[test]
fn a_checkpoint_keeps_small_integers() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("checkpoint");
    let start = |first: i64| -> Result<(Optimizer, Vec<Param>)> {
        let frozen = |dtype| Param::frozen(Tensor::arange(first, first + 3)?.cast(dtype)?);
        let trained = Param::new(Tensor::scalar(first as f32)?)?;
        let model = vec![frozen(DType::U8)?, frozen(DType::I8)?, frozen(DType::I32)?, trained];
        Ok((Optimizer::new(&model, AdamW::new(0.1))?, model))
    };
    let ((mut optimizer, saved), (mut resumed, loaded)) = (start(-1)?, start(7)?);
    saved[3].tensor().square()?.backward()?;
    optimizer.step()?;
    Checkpoint::new(1).save(&path, &saved, &optimizer)?;
    Checkpoint::load(&path, &loaded, &mut resumed)?;
    assert_eq!(snapshot(&loaded), snapshot(&saved));
    assert_eq!(loaded[0].tensor().to_integers::<u8>()?, [255, 0, 1]);
    Ok(())
}

#[test]
fn a_model_is_built_from_a_file_in_another_dtype() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, ledger) = (folder.path().join("weights"), Ledger::new());
    store::save(&path, &model(&Init::new(1), 2)?)?;
    let init = Init::from(Weights::open(&path)?).dtype(DType::BF16);
    let built = ledger.scope(|| model(&init, 2))?;
    assert_eq!(ledger.state_bytes(), 2 * built.params().numel());
    assert_eq!(snapshot(&built), snapshot(&model(&Init::new(1).dtype(DType::BF16), 2)?));
    assert!(model(&init, 5).unwrap_err().to_string().contains("parameter `1.bias`: it is stored as f32[2]"));
    Ok(())
}

#[test]
fn a_bad_file_names_its_fault_and_changes_nothing() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, target) = (folder.path().join("weights"), model(&Init::new(0), 2)?);
    let before = snapshot(&target);
    let refused = |cause: &str| {
        let error = Weights::open(&path).and_then(|file| file.load_into(&target)).unwrap_err();
        assert!(error.to_string().contains(cause) && error.to_string().contains("weights"), "{error}");
        assert_eq!(snapshot(&target), before);
        error.kind()
    };
    assert_eq!(refused("cannot read"), ErrorKind::Io);

    let other = model(&Init::new(1), 2)?;
    store::save(&path, &model(&Init::new(1), 5)?)?;
    refused("stored as f32[5], but the model needs f32[2]");
    store::save(&path, &&other[..1])?;
    refused("has no tensor `1.bias`");
    store::save(&path, &[&other[0], &other[1], &Linear::new(&Init::new(0), 1, 1)?])?;
    refused("the model has no place for it");
    Weights::open(&path)?.load_part_into(&model(&Init::new(0), 2)?)?;

    store::save(&path, &other)?;
    let (whole, opened) = (fs::read(&path)?, Weights::open(&path)?);
    for len in 0..whole.len() {
        fs::write(&path, &whole[..len])?;
        assert_eq!(refused("truncated"), ErrorKind::Format);
    }
    // Cut short after it was opened, so that only the last tensor fails.
    assert!(opened.load_into(&target).is_err() && snapshot(&target) == before);

    let entry =
        |dtype, shape, end| format!(r#"{{"0.bias":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]}}}}"#);
    let cases = [
        ([&whole[..], b"x"].concat(), "1 bytes after its last tensor"),
        (b"<html>Not found</html>".to_vec(), "not a safetensors file"),
        (with_header("{]", &[]), "header is damaged"),
        (with_header(&entry("F32", "[4]", 4), &[0; 4]), "header is damaged"),
        (with_header(&entry("F32", "[4294967296,4294967296]", 0), &[]), "header is damaged"),
        (with_header(&entry("U16", "[4]", 8), &[0; 8]), "U16 is not supported"),
        (with_header(&entry("U8", "[4]", 4), &[0; 4]), "stored as u8[4]"),
        (with_header(&entry("I64", "[4]", 32), &[0; 32]), "stored as i64[4]"),
    ];
    for (bytes, cause) in cases {
        fs::write(&path, bytes)?;
        assert_eq!(refused(cause), ErrorKind::Format);
    }
    Ok(())
}

#[test]
fn a_failed_save_leaves_the_earlier_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, model) = (folder.path().join("weights"), model(&Init::new(0), 2)?);
    store::save(&path, &model)?;
    let before = fs::read(&path)?;
    for names in [["__metadata__", "other"], ["same", "same"]] {
        let params: Params = names.into_iter().zip(model.iter().map(|layer| layer.weight().clone())).collect();
        assert!(store::save(&path, &params).unwrap_err().to_string().contains(names[0]));
    }
    assert_eq!((fs::read(&path)?, fs::read_dir(&folder)?.count()), (before, 1));
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_save_keeps_the_mode_and_follows_links() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir()?;
    let [target, link, latest, knot] =
        ["runs/weights", "runs/link", "latest", "knot"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("runs"))?;
    symlink("weights", &link)?;
    symlink("runs/link", &latest)?;
    // The links dangle at first.
    store::save(&latest, &model(&Init::new(0), 2)?)?;
    for (path, mode, seed) in [(&target, 0o600, 1), (&latest, 0o664, 2)] {
        fs::set_permissions(&target, fs::Permissions::from_mode(mode))?;
        let saved = model(&Init::new(seed), 2)?;
        store::save(path, &saved)?;
        assert!(link.is_symlink() && latest.is_symlink());
        assert_eq!(fs::metadata(&target)?.permissions().mode() & 0o777, mode);
        assert_eq!(snapshot(&model(&Weights::open(&target)?.into(), 2)?), snapshot(&saved));
    }
    symlink("knot", &knot)?;
    assert!(store::save(&knot, &model(&Init::new(0), 2)?).unwrap_err().to_string().contains("symbolic links"));
    Ok(())
}

#[test]
fn a_checkpoint_continues_bit_for_bit() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run");
    for dtype in [DType::F32, DType::BF16] {
        let start = |seed| -> Result<_> {
            random::seed(seed);
            let model = model(&Init::new(seed).dtype(dtype), 2)?;
            Ok((Optimizer::new(&model, AdamW::new(1e-3))?, model))
        };
        let train = |model: &[Linear; 2], optimizer: &mut Optimizer| -> Result<_> {
            for _ in 0..10 {
                model[1].forward(model[0].forward(Tensor::randn([5, 3], dtype)?)?)?.square()?.sum()?.backward()?;
                optimizer.step()?;
                optimizer.zero_grad();
            }
            Ok(snapshot(model))
        };
        let ((mut optimizer, model), saved) = (start(1)?, Checkpoint::new(10).with("note", "a \"b\""));
        train(&model, &mut optimizer)?;
        saved.save(&path, &model, &optimizer)?;
        let expected = train(&model, &mut optimizer)?;

        let (mut optimizer, model) = start(2)?;
        assert_eq!([&Checkpoint::peek(&path)?, &Checkpoint::load(&path, &model, &mut optimizer)?], [&saved; 2]);
        assert_eq!(train(&model, &mut optimizer)?, expected);
    }
    Ok(())
}

#[test]
fn a_checkpoint_of_another_kind_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, target) = (folder.path().join("run"), model(&Init::new(0), 2)?);
    let refused = |cause: &str| -> Result<()> {
        let before = (snapshot(&target), Stream::current());
        let error = Checkpoint::load(&path, &target, &mut Optimizer::new(&target, AdamW::new(1.0))?).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!((snapshot(&target), Stream::current()), before);
        Ok(())
    };
    store::save(&path, &target)?;
    refused("holds weights, not a checkpoint")?;
    fs::write(&path, with_header(r#"{"__metadata__":{"opforge.checkpoint":"2"}}"#, &[]))?;
    refused("has checkpoint format 2")?;
    fs::write(&path, with_header(r#"{"__metadata__":{"opforge.checkpoint":"1"}}"#, &[]))?;
    refused("`opforge.step`")?;

    let other = model(&Init::new(1), 2)?;
    let mut optimizer = Optimizer::new(&other, opforge::optim::Sgd::new(1.0))?;
    other[1].weight().tensor().sum()?.backward()?;
    optimizer.step()?;
    Checkpoint::new(1).save(&path, &other, &optimizer)?;
    refused("no tensor `optimizer/1.weight/mean`")
}

/// Every release must read this file. To change it, add a format.
#[test]
fn format_1_is_read_and_written_to_the_byte() -> Result<()> {
    let header = concat!(
        r#"{"__metadata__":{"opforge.checkpoint":"1","opforge.random":"[7,3,1,0]","opforge.step":"3","user.epoch":"2"},"#,
        r#""optimizer/w/master":{"data_offsets":[8,12],"dtype":"F32","shape":[1]},"#,
        r#""optimizer/w/mean":{"data_offsets":[12,16],"dtype":"F32","shape":[1]},"#,
        r#""optimizer/w/mean_square":{"data_offsets":[16,20],"dtype":"F32","shape":[1]},"#,
        r#""optimizer/w/steps":{"data_offsets":[0,8],"dtype":"I64","shape":[]},"#,
        r#""w":{"data_offsets":[20,22],"dtype":"BF16","shape":[1]}}"#,
    );
    let floats = [1.501_f32, 0.5, 0.25].map(f32::to_le_bytes).concat();
    let data = [&3_i64.to_le_bytes()[..], &floats, &opforge::bf16::from_f32(1.5).to_le_bytes()].concat();
    let file = |header: &str| with_header(&format!("{header:0$}", header.len().next_multiple_of(8)), &data);

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run");
    fs::write(&path, file(header))?;
    let model = Params::from_iter([("w", Param::new(Tensor::zeros([1], DType::BF16)?)?)]);
    let mut optimizer = Optimizer::new(&model, AdamW::new(1.0))?;
    let checkpoint = Checkpoint::load(&path, &model, &mut optimizer)?;
    assert_eq!(checkpoint, Checkpoint::new(3).with("epoch", 2));
    assert_eq!((snapshot(&model), Stream::current()), (vec![vec![1.5]], Stream::new(7).at(3, 1)));
    checkpoint.save(&path, &model, &optimizer)?;
    assert_eq!(
        fs::read(&path)?,
        file(&header.replace(r#""opforge.checkpoint""#, r#""format":"pt","opforge.checkpoint""#))
    );
    Ok(())
}
