//! PostgreSQL's arithmetic, rounding and mathematical functions.

pub(super) mod arithmetic;
pub(super) mod decimal;
pub(super) mod finishers;
pub(super) mod format;
pub(super) mod math;
pub(super) mod sliding;

use super::Mode;
use crate::udf::Function;

pub(super) fn create_functions(mode: Mode) -> Vec<Function> {
    let mut functions = math::create_functions(mode);
    functions.extend(arithmetic::create_functions(mode));
    functions.extend(decimal::create_functions());
    functions.extend(finishers::create_functions());
    functions
}
