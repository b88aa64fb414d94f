//! Builds a DataFusion scalar function from closures.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

/// The types that the arguments are cast to, and the return type.
pub(crate) type Overload = (Vec<DataType>, DataType);

type Resolver = dyn Fn(&[DataType]) -> Option<Overload> + Send + Sync;
type Body = dyn Fn(&Arguments) -> Result<ArrayRef> + Send + Sync;
type Preimage = dyn Fn(&[Expr], &Expr, &SimplifyContext) -> Result<PreimageResult> + Send + Sync;
/// Receives the coerced argument types and the text of each argument that is a string literal. It may return a
/// return type that replaces that of the overload.
type LiteralCheck = fn(&[DataType], &[Option<&str>]) -> Result<Option<DataType>>;

pub(crate) struct Function {
    name: String,
    signature: Signature,
    resolve: Box<Resolver>,
    body: Box<Body>,
    check_literals: Option<LiteralCheck>,
    format_column_name: Option<fn(&str, &[Expr]) -> String>,
    preimage: Option<Box<Preimage>>,
}

impl Function {
    /// `resolve` returns `None` for argument types that the function does not accept. `body` returns
    /// [`Arguments::row_count`] values.
    pub(crate) fn new(
        name: &str,
        resolve: impl Fn(&[DataType]) -> Option<Overload> + Send + Sync + 'static,
        body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = if resolve(&[]).is_some() { TypeSignature::Nullary } else { TypeSignature::UserDefined };
        Self {
            name: name.into(),
            signature: Signature::new(signature, Volatility::Immutable),
            resolve: Box::new(resolve),
            body: Box::new(body),
            check_literals: None,
            format_column_name: None,
            preimage: None,
        }
    }

    /// A function with one overload, whose last `optional_count` arguments may be omitted.
    pub(crate) fn with_types(
        name: &str,
        (argument_types, optional_count): (&[DataType], usize),
        return_type: DataType,
        body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let (types, counts) = (argument_types.to_vec(), argument_types.len() - optional_count..=argument_types.len());
        let resolve = move |given: &[DataType]| {
            counts.contains(&given.len()).then(|| (types[..given.len()].to_vec(), return_type.clone()))
        };
        Self::new(name, resolve, body)
    }

    pub(crate) fn with_literal_check(self, check: LiteralCheck) -> Self {
        Self { check_literals: Some(check), ..self }
    }

    /// `format` receives the function's name and arguments, and returns the name of an unaliased result column.
    pub(crate) fn with_column_name(self, format: fn(&str, &[Expr]) -> String) -> Self {
        Self { format_column_name: Some(format), ..self }
    }

    /// Lets the optimizer replace a comparison of the result with a range of the argument, which prunes files.
    pub(crate) fn with_preimage(
        self,
        preimage: impl Fn(&[Expr], &Expr, &SimplifyContext) -> Result<PreimageResult> + Send + Sync + 'static,
    ) -> Self {
        Self { preimage: Some(Box::new(preimage)), ..self }
    }

    fn resolve_overload(&self, given: &[DataType]) -> Result<Overload> {
        (self.resolve)(given).ok_or_else(|| plan_datafusion_err!("{} does not take these arguments", self.name))
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        if let Some(format) = self.format_column_name {
            return Ok(format(&self.name, arguments));
        }
        let names: Vec<String> = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(format!("{}({})", self.name, names.join(",")))
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.resolve_overload(given)?.0)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(self.resolve_overload(given)?.1)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let given: Vec<DataType> = arguments.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let (types, mut return_type) = self.resolve_overload(&given)?;
        if let Some(check) = self.check_literals {
            let literals = arguments.scalar_arguments.iter().map(|value| value.and_then(|it| it.try_as_str()?));
            return_type = check(&types, &literals.collect::<Vec<_>>())?.unwrap_or(return_type);
        }
        Ok(Arc::new(Field::new(&self.name, return_type, true)))
    }

    fn preimage(&self, arguments: &[Expr], literal: &Expr, context: &SimplifyContext) -> Result<PreimageResult> {
        self.preimage.as_ref().map_or(Ok(PreimageResult::None), |preimage| preimage(arguments, literal, context))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let row_count = call.args.iter().find_map(|value| match value {
            ColumnarValue::Array(array) => Some(array.len()),
            ColumnarValue::Scalar(_) => None,
        });
        let to_array = |value: &ColumnarValue| match value {
            ColumnarValue::Array(array) => Ok(array.clone()),
            ColumnarValue::Scalar(scalar) => scalar.to_array(),
        };
        let arrays = call.args.iter().map(to_array).collect::<Result<_>>()?;
        let return_type = call.return_type().clone();
        let result = (self.body)(&Arguments { arrays, row_count: row_count.unwrap_or(1), return_type })?;
        Ok(match row_count {
            Some(_) => ColumnarValue::Array(result),
            None => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
        })
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}

same_if_named_alike!(Function);

/// The arguments of one call.
pub(crate) struct Arguments {
    /// Each has `row_count` values, or one value that applies to all rows.
    pub arrays: Vec<ArrayRef>,
    pub row_count: usize,
    pub return_type: DataType,
}

impl Arguments {
    /// Returns the argument at `index` with `row_count` values.
    pub(crate) fn broadcast(&self, index: usize) -> Result<ArrayRef> {
        match &self.arrays[index] {
            array if array.len() == self.row_count => Ok(array.clone()),
            constant => ScalarValue::try_from_array(constant, 0)?.to_array_of_size(self.row_count),
        }
    }

    /// Calls `compute` for each row without a null argument. The other rows are null.
    pub(crate) fn map_rows<T>(&self, mut compute: impl FnMut(Row) -> Result<T>) -> Result<Vec<Option<T>>> {
        let nullable: Vec<_> = self.arrays.iter().filter_map(|array| array.logical_nulls()).collect();
        let mut results = Vec::with_capacity(self.row_count);
        for index in 0..self.row_count {
            let is_valid = nullable.iter().all(|nulls| nulls.is_valid(index.min(nulls.len() - 1)));
            results.push(if is_valid { Some(compute(Row { arrays: &self.arrays, index })?) } else { None });
        }
        Ok(results)
    }

    pub(crate) fn map_to_text(&self, compute: impl FnMut(Row) -> Result<String>) -> Result<ArrayRef> {
        Ok(Arc::new(StringArray::from(self.map_rows(compute)?)))
    }

    /// Returns an array of the function's return type, whose values are those of `T`.
    pub(crate) fn map_to_primitive<T: ArrowPrimitiveType>(
        &self,
        compute: impl FnMut(Row) -> Result<T::Native>,
    ) -> Result<ArrayRef> {
        let values: arrow::array::PrimitiveArray<T> = self.map_rows(compute)?.into_iter().collect();
        Ok(Arc::new(values.with_data_type(self.return_type.clone())))
    }
}

/// The arguments of one row.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    arrays: &'a [ArrayRef],
    index: usize,
}

impl<'a> Row<'a> {
    pub(crate) fn has_argument(self, argument: usize) -> bool {
        argument < self.arrays.len()
    }

    pub(crate) fn get_type(self, argument: usize) -> &'a DataType {
        self.arrays[argument].data_type()
    }

    pub(crate) fn get<T: ArrowPrimitiveType>(self, argument: usize) -> T::Native {
        let values = self.arrays[argument].as_primitive::<T>().values();
        values[self.index.min(values.len() - 1)]
    }

    pub(crate) fn get_text(self, argument: usize) -> &'a str {
        let texts = self.arrays[argument].as_string::<i32>();
        texts.value(self.index.min(texts.len() - 1))
    }
}

/// Holds the result of parsing the most recent text, since an argument such as a pattern seldom differs between rows.
pub(crate) struct ParseCache<T>(Option<(String, T)>);

impl<T> ParseCache<T> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    pub(crate) fn get(&mut self, text: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<&mut T> {
        let entry = match self.0.take() {
            Some(entry) if entry.0 == text => entry,
            _ => (text.into(), parse(text)?),
        };
        Ok(&mut self.0.insert(entry).1)
    }
}

impl From<Function> for Arc<ScalarUDF> {
    fn from(function: Function) -> Self {
        Arc::new(function.into())
    }
}
