//! The real agent programs, against the scripted model, in sessions that have no network but loopback.

mod every;
mod particulars;
mod subscription;

use crate::support::programs::{CLAUDE, CODEX, GEMINI, OPENCODE};
use crate::support::{Form, offline};

/// Makes a test of each function of [`every`], for one program.
macro_rules! tests_of {
    ($(#[$tier:meta])? $module:ident: $program:ident) => {
        mod $module {
            use super::*;

            tests_of!(@each $(#[$tier])? $program, Namespaces, works_as_an_agent_like_any_other);
            tests_of!(@each $(#[$tier])? $program, Namespaces, parks_on_a_held_call_and_goes_on_after_a_restart);
            tests_of!(@each $(#[$tier])? $program, Namespaces, takes_mail_and_can_be_interrupted_and_stopped);
            tests_of!(@each $(#[$tier])? $program, Namespaces, never_finishes_on_a_refused_or_forbidden_model_call);
            tests_of!(@each $(#[$tier])? $program, Landlock, obeys_no_file_of_the_repository);
        }
    };
    (@each $(#[$tier:meta])? $program:ident, $form:ident, $test:ident) => {
        #[test]
        $(#[$tier])?
        fn $test() {
            offline(Form::$form, || every::$test($program));
        }
    };
}

tests_of!(claude: CLAUDE);
tests_of!(codex: CODEX);
tests_of!(#[ignore = "it is of the second tier, which tests/programs runs"] gemini: GEMINI);
tests_of!(#[ignore = "it is of the second tier, which tests/programs runs"] opencode: OPENCODE);
