//! Files as Hugging Face's tools write them: shards, dropped ties and 8-bit floats.

use std::fs;
use std::path::Path;

use opforge::nn::{Embedding, Init, Linear, Module, Params};
use opforge::store::{self, Weights};
use opforge::{DType, Param, Result};

use crate::store::with_header;
use crate::support::{assert_says, tensor, values};

fn named(entries: &[(&str, f64)]) -> Params {
    entries.iter().map(|&(name, value)| (name, Param::new(tensor(&[value])).unwrap())).collect()
}

fn numbers(params: &Params) -> Vec<f64> {
    params.iter().flat_map(|(_, param)| values(&param.tensor())).collect()
}

fn write_index(folder: &Path, second_shard: &str) -> Result<()> {
    let places = serde_json::json!({"a": "one.safetensors", "b": second_shard, "c": "one.safetensors"});
    let index = serde_json::json!({"metadata": {"total_size": 24}, "weight_map": places});
    Ok(fs::write(folder.join("model.safetensors.index.json"), format!("\u{feff}{index:#}\r\n"))?)
}

fn write_shards(folder: &Path) -> Result<()> {
    store::save(folder.join("one.safetensors"), &named(&[("a", 1.0), ("b", -1.0), ("c", 3.0)]))?;
    store::save(folder.join("two.safetensors"), &named(&[("b", 2.0)]))?;
    write_index(folder, "two.safetensors")
}

#[test]
fn shards_open_by_their_index_or_their_folder() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write_shards(folder.path())?;
    for path in [folder.path().to_owned(), folder.path().join("model.safetensors.index.json")] {
        let (weights, model) = (Weights::open(path)?, named(&[("a", 0.0), ("b", 0.0), ("c", 0.0)]));
        weights.load_into(&model)?;
        assert_eq!((numbers(&model), weights.names()), (vec![1.0, 2.0, 3.0], ["a", "c", "b"].map(String::from).into()));
        assert_eq!(weights.metadata("format"), Some("pt"));
    }
    Ok(())
}

#[test]
fn a_folder_with_no_index_needs_one_clear_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    assert_says(Weights::open(&folder), &["holds no safetensors file"]);
    for (name, value) in [("adapter_model", 1.0), ("other", 2.0), ("model", 3.0)] {
        store::save(folder.path().join(format!("{name}.safetensors")), &named(&[("a", value)]))?;
        match Weights::open(&folder) {
            refused if name == "other" => assert_says(refused, &["adapter_model.safetensors", "other.safetensors"]),
            weights => assert_eq!(values(&weights?.read("a")?), [value]),
        }
    }
    Ok(())
}

#[test]
fn a_bad_index_is_refused_by_name() -> Result<()> {
    let outer = tempfile::tempdir()?;
    let (folder, outside) = (outer.path().join("model"), outer.path().join("outside.safetensors"));
    fs::create_dir(&folder)?;
    write_shards(&folder)?;
    fs::copy(folder.join("two.safetensors"), &outside)?;
    store::save(folder.join("bare.safetensors"), &named(&[("z", 0.0)]))?;
    let faults = [
        ("gone.safetensors", "cannot read"),
        ("bare.safetensors", "lacks it"),
        ("../outside.safetensors", "outside its folder"),
        (outside.to_str().unwrap(), "outside its folder"),
    ];
    for (shard, cause) in faults {
        write_index(&folder, shard)?;
        assert_says(Weights::open(&folder), &["model.safetensors.index.json", shard, cause]);
    }
    fs::write(folder.join("model.safetensors.index.json"), "{}")?;
    assert_says(Weights::open(&folder), &["not an index", "weight_map"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn shards_may_be_links_as_in_a_hubs_cache() -> Result<()> {
    let (blobs, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
    write_shards(blobs.path())?;
    for entry in fs::read_dir(&blobs)?.flatten() {
        std::os::unix::fs::symlink(entry.path(), folder.path().join(entry.file_name()))?;
    }
    assert_eq!(values(&Weights::open(&folder)?.read("b")?), [2.0]);
    Ok(())
}

#[test]
fn a_tied_weight_loads_from_whichever_name_was_kept() -> Result<()> {
    #[derive(Module)]
    struct Tied {
        table: Embedding,
        head: Linear,
    }
    let build = |init: Init| -> Result<Tied> {
        let table = Embedding::new(&init.at("table"), 1, 1)?;
        Ok(Tied { head: Linear::from_params(table.weight().clone(), None), table })
    };
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("weights");
    let write = |entries: &[(&str, f64)]| {
        let matrix = |value| Param::new(tensor(&[value]).reshape([1, 1]).unwrap()).unwrap();
        store::save(&path, &entries.iter().map(|&(name, value)| (name, matrix(value))).collect::<Params>())?;
        Weights::open(&path)
    };
    let model = build(Init::new(0))?;
    write(&[("head.weight", 1.0)])?.load_into(&model)?;
    assert_eq!(numbers(&model.params()), [1.0]);
    write(&[("head.weight", 2.0), ("table.weight", 2.0)])?.load_into(&model.params())?;
    assert_says(write(&[("head.weight", 3.0), ("table.weight", 4.0)])?.load_into(&model), &["head.weight", "differ"]);
    assert_eq!(numbers(&model.params()), [2.0]);

    let declared = write(&[("head.weight", 5.0)])?.tie(["table.weight", "head.weight"]);
    assert_eq!(numbers(&build(declared.into())?.params()), [5.0]);
    let header = r#"{"__metadata__":{"table.weight":"head.weight"},
        "head.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}"#;
    fs::write(&path, with_header(header, &6.0_f32.to_le_bytes()))?;
    assert_eq!(numbers(&build(Weights::open(&path)?.into())?.params()), [6.0]);
    Ok(())
}

#[test]
fn eight_bit_floats_widen_exactly() -> Result<()> {
    let (folder, two) = (tempfile::tempdir()?, 2.0_f64);
    let path = folder.path().join("weights");
    let bytes = [0x01, 0x38, 0x7b, 0x7e, 0x80, 0xfc, 0xff];
    let kinds = [
        ("F8_E4M3", [two.powi(-9), 1.0, 352.0, 448.0, -0.0, -384.0, f64::NAN]),
        ("F8_E5M2", [two.powi(-16), 0.5, 57344.0, f64::NAN, -0.0, f64::NEG_INFINITY, f64::NAN]),
        ("F8_E4M3FNUZ", [two.powi(-10), 0.5, 176.0, 224.0, f64::NAN, -192.0, -240.0]),
        ("F8_E5M2FNUZ", [two.powi(-17), 0.25, 28672.0, 49152.0, f64::NAN, -32768.0, -57344.0]),
        ("F8_E8M0", [two.powi(-126), two.powi(-71), 0.0625, 0.5, 2.0, two.powi(125), f64::NAN]),
    ];
    for (dtype, expected) in kinds {
        fs::write(
            &path,
            with_header(&format!(r#"{{"w":{{"dtype":"{dtype}","shape":[7],"data_offsets":[0,7]}}}}"#), &bytes),
        )?;
        let read = Weights::open(&path)?.read("w")?;
        assert_eq!((read.dtype(), format!("{:?}", values(&read))), (DType::BF16, format!("{expected:?}")), "{dtype}");
    }
    Ok(())
}
