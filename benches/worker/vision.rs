//! The ops of image models, forward and backward, and a training step of ResNet-18.

use opforge::nn::{BatchNorm, Conv2d, Init, Linear, Module};
use opforge::ops::{
    BatchNormOptions, CdistOptions, Conv3dOptions, ConvTranspose2dOptions, InterpolateMode, InterpolateOptions,
    MaxPool2dOptions,
};
use opforge::optim::{Optimizer, Sgd};
use opforge::{Result, Tensor, bail};

use crate::ops::differentiated;
use crate::{Case, classes, noise};

pub fn case(name: &str, [images, channels, side]: [usize; 3]) -> Result<Case> {
    let image = || noise(&[images, channels, side, side], 1, 1.0, 0.0);
    let points = |salt| noise(&[images, side, channels], salt, 1.0, 0.0);
    match name {
        "batch_norm" => {
            let inputs = [image()?, noise(&[channels], 3, 0.5, 1.0)?, noise(&[channels], 4, 0.1, 0.0)?];
            differentiated(inputs, |[x, weight, bias]| {
                x.batch_norm_with(BatchNormOptions::new().weight(weight).bias(bias))
            })
        }
        "enlarge" | "shrink" => {
            let size = if name == "enlarge" { 2 * side } else { 5 * side / 8 };
            let bilinear = InterpolateOptions::new().mode(InterpolateMode::Bilinear);
            differentiated([image()?], move |[x]| x.interpolate_with([size, size], bilinear.clone()))
        }
        "grid_sample" => {
            differentiated([image()?, noise(&[images, side, side, 2], 2, 1.05, 0.0)?], |[x, grid]| x.grid_sample(grid))
        }
        "conv_transpose" => {
            let weight = noise(&[channels, channels / 2, 4, 4], 2, 0.1, 0.0)?;
            differentiated([image()?, weight, noise(&[channels / 2], 3, 0.1, 0.0)?], |[x, weight, bias]| {
                x.conv_transpose2d_with(weight, ConvTranspose2dOptions::new().bias(bias).stride(2).padding(1))
            })
        }
        "conv3d" => {
            let x = noise(&[images, channels, side, side, side], 1, 1.0, 0.0)?;
            let weight = noise(&[channels, channels, 3, 3, 3], 2, 0.1, 0.0)?;
            differentiated([x, weight], |[x, weight]| x.conv3d_with(weight, Conv3dOptions::new().padding(1)))
        }
        "cdist" | "cdist_1" | "cdist_3" => {
            let p = name.strip_prefix("cdist_").map_or(2.0, |p| p.parse().expect("it is a digit"));
            differentiated([points(1)?, points(2)?], move |[x, y]| x.cdist_with(y, CdistOptions::new().p(p)))
        }
        "resnet" => training(image()?),
        _ => bail!(Argument, "there is no case `{name}`"),
    }
}

#[derive(Module)]
struct Unit {
    conv: Conv2d,
    norm: BatchNorm,
}

impl Unit {
    fn new(inputs: usize, outputs: usize, kernel: usize, stride: usize) -> Result<Self> {
        let weight = opforge::Param::new(noise(&[outputs, inputs, kernel, kernel], 2, 0.05, 0.0)?)?;
        let conv = Conv2d::from_params(weight, None).stride(stride).padding(kernel / 2);
        Ok(Self { conv, norm: BatchNorm::new(&Init::new(0), outputs)? })
    }

    fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        self.norm.forward(self.conv.forward(x)?)
    }
}

#[derive(Module)]
struct Block {
    first: Unit,
    second: Unit,
    shortcut: Option<Unit>,
}

impl Block {
    fn new(inputs: usize, outputs: usize) -> Result<Self> {
        let stride = outputs / inputs;
        let shortcut = (stride > 1).then(|| Unit::new(inputs, outputs, 1, stride)).transpose()?;
        Ok(Self { first: Unit::new(inputs, outputs, 3, stride)?, second: Unit::new(outputs, outputs, 3, 1)?, shortcut })
    }

    fn forward(&self, x: Tensor) -> Result<Tensor> {
        let residual = self.second.forward(opforge::ops::relu(self.first.forward(&x)?)?)?;
        let shortcut = self.shortcut.as_ref().map_or_else(|| Ok(x.clone()), |unit| unit.forward(&x))?;
        opforge::ops::relu((residual + shortcut)?)
    }
}

#[derive(Module)]
struct ResNet {
    stem: Unit,
    blocks: Vec<Block>,
    head: Linear,
}

fn training(images: Tensor) -> Result<Case> {
    let widths = [64, 64, 64, 128, 128, 256, 256, 512, 512];
    let model = ResNet {
        stem: Unit::new(images.size(1)?, 64, 7, 2)?,
        blocks: widths.windows(2).map(|pair| Block::new(pair[0], pair[1])).collect::<Result<_>>()?,
        head: Linear::from_params(opforge::Param::new(noise(&[1000, 512], 3, 0.05, 0.0)?)?, None),
    };
    let labels = Tensor::vector(&classes(images.size(0)?, 6, 1000))?;
    let mut optimizer = Optimizer::new(&model, Sgd::new(1e-5).momentum(0.9))?;
    Ok(Box::new(move |_| {
        let x = opforge::ops::relu(model.stem.forward(&images)?)?;
        let x = x.max_pool2d_with(3, MaxPool2dOptions::new().stride(2).padding(1))?;
        let x = model.blocks.iter().try_fold(x, |x, block| block.forward(x))?;
        let loss = model.head.forward(x.adaptive_avg_pool2d(1)?.reshape([-1, 512])?)?.cross_entropy(&labels)?;
        loss.backward()?;
        optimizer.step()?;
        optimizer.zero_grad();
        Ok(loss)
    }))
}
