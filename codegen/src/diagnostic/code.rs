//! The stable code of every message. docs/errors.md explains each.

macro_rules! codes {
    ($($variant:ident $id:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Code {
            $($variant),*
        }

        impl Code {
            #[cfg(test)]
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$variant => $id),*
                }
            }
        }
    };
}

codes! {
    Encoding "E001";
    YamlSyntax "E002";
    YamlTrap "E003";
    Limit "E004";
    WrongForm "E005";

    UnknownKey "E101";
    MisplacedKey "E102";
    DuplicateKey "E103";
    PaddleKey "E104";
    MissingKey "E105";
    DuplicateEntry "E106";
    NoBody "E107";
    TwoBodies "E108";
    Syntax "E109";
    UnknownType "E110";
    BadDefault "E111";
    DuplicateName "E112";
    BadName "E113";
    NameCollision "E114";
    UnknownArgument "E115";
    BadDeclaration "E116";
    MethodClash "E117";

    MissingBackward "E201";
    UnknownBackward "E202";
    WrongForward "E203";
    SignatureDiffers "E204";
    UnknownParameter "E205";
    NeedsFormula "E206";

    UnknownName "E301";
    UnknownFunction "E302";
    Arity "E303";
    TypeMismatch "E304";
    Power "E305";
    NoReduce "E306";
    UnguardedOptional "E307";
    Cycle "E308";
    UnknownOp "E309";
    UnknownChoice "E310";
    IncompleteMatch "E311";
    Inexact "E312";
    MissingOutput "E313";
    Unsupported "E314";
    BadPattern "E315";
    UnsizedAxis "E316";
    UnknownAxis "E317";
    LeftoverAxis "E318";
    AbsentAxis "E319";
    NotWhole "E320";
    EscapedMask "E321";
    UnknownLibrary "E322";

    WrongGradient "E401";
    MissingGradient "E402";
    NotDifferentiable "E403";

    UnknownBuffer "E501";
    BufferIsRead "E502";

    OptOutWithoutBody "E601";
    ReadsIntermediate "E602";

    MissingKernel "E701";
    KernelWithoutOp "E702";
    KernelSignature "E703";

    UnusedArgument "W001";
    UnreadTensor "W002";
    UncheckedGradient "W003";
    UnreachedBranch "W004";
}

impl Code {
    pub fn is_error(self) -> bool {
        self.id().starts_with('E')
    }
}
