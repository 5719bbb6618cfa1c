//! The Rust signature that the YAML implies for a hand-written function, and how the runtime calls it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::model::{Backward, Body, Composite, Fused, Gradient, GradientFunction, Op, Signature, Slot, Type};
use crate::tokens::{ident, slot, tuple, variant};

pub struct Binding {
    pub function: String,
    /// The entry that names it, for messages.
    pub entry: String,
    params: Vec<Param>,
    result: TokenStream,
    /// Turns `result` into what the runtime expects.
    finish: TokenStream,
}

struct Param {
    name: String,
    ty: TokenStream,
    value: TokenStream,
}

/// The type that stands for a tensor: with its data, without, or perhaps with.
#[derive(Clone, Copy, Debug)]
enum Form {
    Tensor,
    Meta,
    Retained,
}

impl Binding {
    pub fn kernel(op: &Op, function: &str) -> Self {
        let mut binding = Self::invoke(op, function);
        binding.params.insert(0, context());
        binding
    }

    pub fn invoke(op: &Op, function: &str) -> Self {
        let all = match &result_names(op.signature.outputs.len())[..] {
            [only] => quote!(Value::from(#only)),
            names => quote!(Value::List(Vec::from([#(Value::from(#names)),*]))),
        };
        Self::forward(op, function, Form::Tensor, &all)
    }

    pub fn infer_meta(op: &Op, function: &str) -> Self {
        let outputs = op.signature.outputs.iter().zip(result_names(op.signature.outputs.len()));
        let lists = outputs.map(|(output, name)| match (output.list, output.optional) {
            (false, false) => quote!(Vec::from([#name])),
            (false, true) => quote!(Vec::from_iter(#name)),
            (true, false) => name,
            (true, true) => quote!(#name.unwrap_or_default()),
        });
        let all = match &lists.collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            lists => quote!([#(#lists),*].concat()),
        };
        Self::forward(op, function, Form::Meta, &all)
    }

    /// `all` joins the results into what the runtime expects.
    fn forward(op: &Op, function: &str, form: Form, all: &TokenStream) -> Self {
        let (signature, tensor) = (&op.signature, variant(form));
        let args = signature.args.iter().enumerate();
        let types = signature.outputs.iter().map(|output| {
            let ty = if output.list { quote!(Vec<#tensor>) } else { quote!(#tensor) };
            if output.optional { quote!(Option<#ty>) } else { ty }
        });
        let pattern = tuple(&result_names(signature.outputs.len()));
        Self {
            function: function.to_owned(),
            entry: format!("op `{}` at {}", op.name, op.position),
            params: args.map(|(index, arg)| param(signature, &arg.name, Slot::Arg(index), form)).collect(),
            result: tuple(&types.collect::<Vec<_>>()),
            finish: quote!(|#pattern| #all),
        }
    }

    pub fn gradient(op: &Op, gradient: &Gradient, function: &GradientFunction) -> Self {
        let signature = &op.signature;
        let params = function.params.iter().map(|own| {
            let always_kept =
                matches!(own.slot, Slot::OutputGrad(_)) || function.reads.iter().all(|reads| reads.contains(&own.slot));
            let form = match (own.no_need_buffer, always_kept) {
                (true, _) => Form::Meta,
                (false, true) => Form::Tensor,
                (false, false) => Form::Retained,
            };
            param(signature, &own.name, own.slot, form)
        });
        let inputs: Vec<Type> = signature.differentiable_args().map(|arg| signature.args[arg].ty).collect();
        let names = result_names(inputs.len());
        let (types, values): (Vec<_>, Vec<_>) = (inputs.iter().zip(&names))
            .map(|(ty, name)| match ty {
                Type::Tensors => (quote!(Vec<Option<Tensor>>), quote!(glue::gradient_list(#name))),
                // An only gradient is always wanted.
                _ if inputs.len() == 1 => (quote!(Tensor), quote!(Value::from(#name))),
                _ => (quote!(Option<Tensor>), quote!(Value::from(#name))),
            })
            .unzip();
        let pattern = tuple(&names);
        Self {
            function: function.function.clone(),
            entry: format!("backward_op `{}` at {}", gradient.name, gradient.position),
            params: [context()].into_iter().chain(params).collect(),
            result: tuple(&types),
            finish: quote!(|#pattern| Vec::from([#(#values),*])),
        }
    }

    pub fn cuda_gradient(op: &Op, gradient: &Gradient, kernel: &GradientFunction) -> Option<Self> {
        Some(Self { function: kernel.cuda.clone()?, ..Self::gradient(op, gradient, kernel) })
    }

    /// Calls the function with the values of a frame.
    pub fn closure(&self) -> TokenStream {
        let (function, values, finish) =
            (ident(&self.function), self.params.iter().map(|param| &param.value), &self.finish);
        quote!(&|context, frame| <super::__kernels::Function as super::__kernels::#function>::run(#(#values),*).map(#finish))
    }

    /// From `fn` to the body, as a user writes it.
    pub fn declaration(&self) -> String {
        let (name, signature) = (ident(&self.function), self.signature());
        crate::format(quote!(fn #name #signature {})).replace("__context", "context").replace(" {}\n", "")
    }

    /// From the parameters on.
    pub fn signature(&self) -> TokenStream {
        let (names, types) =
            (self.params.iter().map(|param| ident(&param.name)), self.params.iter().map(|param| &param.ty));
        let result = &self.result;
        quote!((#(#names: #types),*) -> Result<#result>)
    }
}

fn result_names(count: usize) -> Vec<TokenStream> {
    (0..count).map(|index| format_ident!("result{index}")).map(|name| quote!(#name)).collect()
}

fn context() -> Param {
    Param { name: "__context".to_owned(), ty: quote!(&Context), value: quote!(context) }
}

fn param(signature: &Signature, name: &str, read: Slot, form: Form) -> Param {
    let tensor = variant(form);
    let outputs = &signature.outputs;
    let may_be_unused = outputs.iter().filter(|output| output.is_differentiable()).count() > 1;
    let (ty, optional) = match read {
        Slot::Arg(arg) => (signature.args[arg].ty, signature.args[arg].optional),
        Slot::Output(at) => (outputs[at].ty(), outputs[at].optional),
        // The items of a list are optional themselves.
        Slot::OutputGrad(at) => (outputs[at].ty(), outputs[at].optional || may_be_unused && !outputs[at].list),
    };
    let item = if matches!(read, Slot::OutputGrad(_)) { quote!(Option<#tensor>) } else { quote!(#tensor) };
    let (ty, owned) = match ty {
        Type::Tensor => (quote!(&#tensor), Some((quote!(#tensor), quote!(as_ref)))),
        Type::Tensors => (quote!(&[#item]), Some((quote!(Vec<#item>), quote!(as_deref)))),
        Type::Int => (quote!(i64), None),
        Type::Ints => (quote!(&[i64]), None),
        Type::Float => (quote!(f64), None),
        Type::Floats => (quote!(&[f64]), None),
        Type::Bool => (quote!(bool), None),
        Type::Str => (quote!(&str), None),
        Type::DType => (quote!(DType), None),
    };
    let place = slot(read);
    let source = match form {
        _ if !signature.is_index(read) => quote!(&frame[#place]),
        Form::Meta => quote!(&glue::as_i64_meta(&frame[#place])),
        Form::Tensor | Form::Retained => quote!(&*glue::as_i64(context, &frame[#place])?),
    };
    let value = match owned {
        None => quote!(glue::get(#source)?),
        Some((owned, borrow)) if optional => quote!(glue::get::<Option<#owned>>(#source)?.#borrow()),
        Some((owned, _)) => quote!(&glue::get::<#owned>(#source)?),
    };
    Param { name: name.to_owned(), ty: if optional { quote!(Option<#ty>) } else { ty }, value }
}

/// One for each function that the op or its gradient names.
pub fn bindings_of(op: &Op) -> Vec<Binding> {
    let mut bindings = Vec::new();
    match &op.body {
        Body::Kernel { function, cuda, infer_meta } => {
            bindings.extend([function].into_iter().chain(cuda).map(|function| Binding::kernel(op, function)));
            bindings.extend(infer_meta.iter().map(|function| Binding::infer_meta(op, function)));
        }
        Body::InvokeFunction(function) => bindings.push(Binding::invoke(op, function)),
        Body::Formula(_) | Body::Invoke(_) => {}
    }
    if let Backward::Written(gradient) = &op.backward {
        if let Some(Fused::Kernel(function)) = &gradient.fused {
            bindings.push(Binding::gradient(op, gradient, function));
            bindings.extend(Binding::cuda_gradient(op, gradient, function));
        }
        if let Composite::Function(function) = &gradient.composite {
            bindings.push(Binding::gradient(op, gradient, function));
        }
    }
    bindings
}

/// Each Rust function that the op names, and the type that it must have.
pub fn function_types(op: &Op) -> impl Iterator<Item = (String, String)> {
    bindings_of(op).into_iter().map(|Binding { function, params, result, .. }| {
        let types = params.iter().map(|param| &param.ty);
        (function, quote!((#(#types),*) #result).to_string())
    })
}
