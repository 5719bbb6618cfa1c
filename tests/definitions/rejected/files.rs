mod tab {
    opforge::define_ops!("\n- op: f\n  args: (Tensor x)\n\tformula: x");
}

mod colon {
    opforge::define_ops!(
        "
- op: f
  args: (Tensor x)
  formula: x > 0 ? x : 0"
    );
}

mod star {
    opforge::define_ops!(
        "
- op: f
  args: (Tensor x)
  formula: *x"
    );
}

mod indentation {
    opforge::define_ops!(
        "
- op: f
 args: (Tensor x)"
    );
}

mod not_a_list {
    opforge::define_ops!("op: f");
}

mod control_character {
    opforge::define_ops!("- op: f\0");
}

mod too_deep {
    opforge::define_ops!("[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]");
}

fn main() {}
