//! Reads NaN and infinity as null in the Parquet files that may contain them.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};
use datafusion::prelude::{DataFrame, ident};
use weir_store::{has_only_finite_values, nullify_non_finite};

use crate::udf::Function;

pub(crate) fn create_function() -> ScalarUDF {
    let resolve = |given: &[DataType]| Some((given.to_vec(), given.first()?.clone()));
    Function::new("nullify_non_finite", resolve, |call| Ok(nullify_non_finite(&call.arrays[0]))).into()
}

/// Applies the function to every floating-point column. Unlike [`AdapterFactory`], this can be sent to a cluster.
pub(crate) fn nullify_columns(table: DataFrame) -> Result<DataFrame> {
    let function = create_function();
    let select = |field: &arrow::datatypes::FieldRef| match ident(field.name()) {
        column if field.data_type().is_floating() => function.call(vec![column]).alias(field.name()),
        column => column,
    };
    let columns: Vec<_> = table.schema().fields().iter().map(select).collect();
    table.select(columns)
}

/// Applies the function in each file whose footer does not state that it is finite. That also keeps the file's
/// statistics, which include infinity and omit NaN, from pruning by those columns.
#[derive(Debug)]
pub(crate) struct AdapterFactory;

impl PhysicalExprAdapterFactory for AdapterFactory {
    fn create(&self, table_schema: SchemaRef, file_schema: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        let default = DefaultPhysicalExprAdapterFactory.create(table_schema, file_schema.clone())?;
        Ok(if has_only_finite_values(&file_schema) { default } else { Arc::new(Adapter { default, file_schema }) })
    }
}

#[derive(Debug)]
struct Adapter {
    default: Arc<dyn PhysicalExprAdapter>,
    file_schema: SchemaRef,
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expression: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        let wrap_column = |part: Arc<dyn PhysicalExpr>| {
            if part.downcast_ref::<Column>().is_none() || !part.data_type(&self.file_schema)?.is_floating() {
                return Ok(Transformed::no(part));
            }
            let call =
                ScalarFunctionExpr::try_new(create_function().into(), vec![part], &self.file_schema, Arc::default())?;
            Ok(Transformed::yes(Arc::new(call) as _))
        };
        self.default.rewrite(expression)?.transform_up(wrap_column).data()
    }
}
