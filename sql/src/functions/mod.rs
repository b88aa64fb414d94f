//! Weir's own scalar functions.

pub(crate) mod places;
pub(crate) mod times;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;

use crate::udf::{Arguments, Function};

/// A function whose last `optional` arguments may be left out.
pub(crate) fn scalar(
    name: &str,
    arguments: &[DataType],
    optional: usize,
    returns: DataType,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    Function::with_types(name, (arguments, optional), returns, move |call| body(&broadcast_all(call)?)).into()
}

/// `forms` gives the types that arguments are cast to, if it takes such arguments.
pub(crate) fn with_forms(
    name: &str,
    returns: DataType,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    forms: impl Fn(&[DataType]) -> Option<Vec<DataType>> + Send + Sync + 'static,
) -> ScalarUDF {
    let resolve = move |given: &[DataType]| Some((forms(given)?, returns.clone()));
    Function::new(name, resolve, move |call| body(&broadcast_all(call)?)).into()
}

fn broadcast_all(call: &Arguments) -> Result<Vec<ArrayRef>> {
    (0..call.arrays.len()).map(|index| call.broadcast(index)).collect()
}
