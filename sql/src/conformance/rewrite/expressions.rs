//! Rewrites one expression from its leaves, and infers the type class of each part.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, internal_datafusion_err, plan_err};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, Like, Subquery, lit};

use super::aggregates::Finisher;
use super::nulls::rename_columns;
use super::plans::rewrite_node;
use super::typed::{Scale, TypeClass, Typed, unify_for_comparison, unify_types, unite_classes};
use crate::conformance::Context;
use crate::conformance::number::decimal::{NUMERIC_ROUND, NUMERIC_TEXT, ROUND_SIGNIFICANT, SIGNIFICANT_DIGITS};
use crate::conformance::text::SIMILAR_PATTERN;
use crate::conformance::time::arithmetic::REQUIRE_UNDER_ONE_DAY;

/// The columns that an expression may refer to.
pub(super) struct Scope<'a> {
    pub context: Context<'a>,
    schema: DFSchema,
    /// A column that is not listed has the class of its Arrow type.
    pub classes: HashMap<Column, TypeClass>,
    outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(context: Context<'a>, schema: DFSchema, outer: Option<&'a Scope<'a>>) -> Self {
        Self { context, schema, classes: HashMap::new(), outer }
    }

    pub(super) fn rewrite(&self, expression: Expr) -> Result<Typed> {
        Ok(self.rewrite_output(expression)?.0)
    }

    /// If `expression` is an aggregate or window function, the caller must apply the finisher to its result.
    pub(super) fn rewrite_output(&self, expression: Expr) -> Result<(Typed, Option<Finisher>)> {
        // The types of the rewritten subexpressions whose parent has not been visited yet.
        let (mut stack, mut finisher) = (Vec::<(DataType, TypeClass)>::new(), None);
        let rewrite_part = |part: Expr| {
            let (template, children) = detach_children(part)?;
            let types = stack.split_off(stack.len() - children.len());
            let children = children.into_iter().zip(types).map(|(expression, (data_type, class))| Typed {
                expression,
                data_type,
                class,
            });
            let typed = match template {
                Expr::AggregateFunction(_) | Expr::WindowFunction(_) => {
                    let typed;
                    (typed, finisher) = self.rewrite_aggregate(template, children.collect())?;
                    typed
                }
                _ => self.rewrite_part(template, children.collect())?,
            };
            stack.push((typed.data_type, typed.class));
            Ok(Transformed::yes(typed.expression))
        };
        let expression = expression.transform_up(rewrite_part)?.data;
        let (data_type, class) = stack.pop().ok_or_else(|| internal_datafusion_err!("an expression has no type"))?;
        Ok((Typed { expression, data_type, class }, finisher))
    }

    /// Infers the Arrow type of `expression`. `class` applies if that type allows it.
    pub(super) fn infer(&self, expression: Expr, class: TypeClass) -> Result<Typed> {
        let data_type = expression.get_type(&self.schema)?;
        Ok(Typed { class: class.restrict_to(&data_type), expression, data_type })
    }

    pub(super) fn call(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = Expr>,
        class: TypeClass,
    ) -> Result<Typed> {
        self.infer(self.context.call(name, arguments.into_iter().collect())?, class)
    }

    /// Puts `children` back into the result of [`detach_children`].
    pub(super) fn rebuild(&self, template: Expr, children: Vec<Typed>, class: TypeClass) -> Result<Typed> {
        self.infer(attach_children(template, children)?, class)
    }

    fn find_column(&self, column: &Column) -> Option<(DataType, TypeClass)> {
        let (relation, field) = self.schema.qualified_field_from_column(column).ok()?;
        let class = self.classes.get(&Column::from((relation, field))).copied();
        Some((field.data_type().clone(), class.unwrap_or_else(|| TypeClass::from_arrow(field.data_type()))))
    }

    fn rewrite_part(&self, mut template: Expr, mut children: Vec<Typed>) -> Result<Typed> {
        let class = match &mut template {
            Expr::BinaryExpr(binary) => return self.rewrite_binary(binary.op, children),
            Expr::Negative(_) => return self.rewrite_negation(children.remove(0)),
            Expr::ScalarFunction(call) => return self.rewrite_call(call.func.clone(), children),
            Expr::Cast(cast) => return self.rewrite_cast(children.remove(0), cast.field.data_type()),
            Expr::Alias(_) => {
                let (data_type, class) = (children[0].data_type.clone(), children[0].class);
                return Ok(Typed { expression: attach_children(template, children)?, data_type, class });
            }
            Expr::Literal(value, _) => TypeClass::from_literal(value),
            Expr::Column(column) => self.find_column(column).map_or(TypeClass::Other, |(_, class)| class),
            Expr::OuterReferenceColumn(field, column) => {
                let found =
                    std::iter::successors(self.outer, |scope| scope.outer).find_map(|scope| scope.find_column(column));
                found.map_or(TypeClass::Other, |(data_type, class)| {
                    *field = Arc::new(field.as_ref().clone().with_data_type(data_type));
                    class
                })
            }
            Expr::InList(_) => {
                children = unify_for_comparison(children).into_iter().map(Typed::normalize_zero).collect();
                TypeClass::Other
            }
            Expr::Between(_) => {
                children = unify_for_comparison(children);
                TypeClass::Other
            }
            Expr::Case(case) => {
                let (has_operand, has_else) = (case.expr.is_some(), case.else_expr.is_some());
                return self.rewrite_case(template, children, has_operand, has_else);
            }
            Expr::SimilarTo(Like { .. }) => {
                let pattern = children.remove(1);
                children.push(self.call(SIMILAR_PATTERN, [pattern.expression], TypeClass::Other)?);
                TypeClass::Other
            }
            Expr::ScalarSubquery(subquery) => self.rewrite_subquery(subquery)?,
            Expr::Exists(exists) => self.rewrite_subquery(&mut exists.subquery).map(|_| TypeClass::Other)?,
            Expr::InSubquery(comparison) => self.rewrite_compared_subquery(&children[0], &mut comparison.subquery)?,
            Expr::SetComparison(comparison) => {
                comparison.subquery = rename_columns(comparison.subquery.clone())?;
                self.rewrite_compared_subquery(&children[0], &mut comparison.subquery)?
            }
            _ => TypeClass::Other,
        };
        self.rebuild(template, children, class)
    }

    /// Returns the class of the subquery's first column.
    fn rewrite_subquery(&self, subquery: &mut Subquery) -> Result<TypeClass> {
        let (plan, classes) = rewrite_node(self.context, subquery.subquery.as_ref().clone(), Some(self))?;
        subquery.outer_ref_columns = plan.all_out_ref_exprs();
        subquery.subquery = Arc::new(plan);
        Ok(classes.first().copied().unwrap_or(TypeClass::Other))
    }

    fn rewrite_compared_subquery(&self, operand: &Typed, subquery: &mut Subquery) -> Result<TypeClass> {
        self.rewrite_subquery(subquery)?;
        let mut types =
            subquery.subquery.schema().fields().iter().map(|field| field.data_type()).chain([&operand.data_type]);
        if types.any(|data_type| matches!(data_type, DataType::Interval(_))) {
            return plan_err!(
                "an interval cannot be compared with the rows of a subquery; compare extract(epoch FROM …)"
            );
        }
        Ok(TypeClass::Other)
    }

    /// `children` are the optional operand, the WHEN and THEN of each branch, and the optional ELSE.
    fn rewrite_case(&self, template: Expr, children: Vec<Typed>, has_operand: bool, has_else: bool) -> Result<Typed> {
        let (first, last) = (usize::from(has_operand), children.len() - 1);
        let is_result = |index: usize| index >= first && ((index - first) % 2 == 1 || (has_else && index == last));
        let (results, tests): (Vec<_>, Vec<_>) =
            children.into_iter().enumerate().partition(|(index, _)| is_result(*index));
        let [results, tests] =
            [results, tests].map(|group| group.into_iter().map(|(_, child)| child).collect::<Vec<_>>());
        let class = unite_classes(&results);
        let (mut results, mut tests) =
            (unify_types(results).into_iter(), unify_for_comparison(tests).into_iter().map(Typed::normalize_zero));
        let children = (0..=last).filter_map(|index| if is_result(index) { results.next() } else { tests.next() });
        self.rebuild(template, children.collect(), class)
    }

    /// Handles the casts that depend on the class of `operand`.
    pub(super) fn rewrite_cast(&self, operand: Typed, target: &DataType) -> Result<Typed> {
        let round =
            |operand: Typed, scale: i64| self.call(NUMERIC_ROUND, [operand.expression, lit(scale)], operand.class);
        let operand = match target {
            _ if target.is_string() => self.convert_to_text(operand)?,
            _ if !operand.data_type.is_floating() => operand,
            DataType::Decimal128(_, scale) => round(self.convert_to_numeric(operand)?, (*scale).into())?,
            _ if target.is_integer() && operand.class.is_numeric() => round(operand, 0)?,
            _ => operand,
        };
        let expression = Expr::Cast(Cast::new(operand.expression.into(), target.clone()));
        Ok(Typed { expression, data_type: target.clone(), class: TypeClass::from_arrow(target) })
    }

    pub(super) fn convert_to_numeric(&self, operand: Typed) -> Result<Typed> {
        let scale = match operand.class {
            TypeClass::Numeric(_) if !operand.data_type.is_integer() => return Ok(operand),
            _ if operand.data_type.is_integer() => Scale::Fixed(0),
            TypeClass::Float | TypeClass::FiniteFloat => {
                let digit_count = if operand.data_type == DataType::Float32 { 6 } else { SIGNIFICANT_DIGITS };
                return self.call(
                    ROUND_SIGNIFICANT,
                    [operand.expression, lit(digit_count)],
                    TypeClass::Numeric(Scale::Shortest),
                );
            }
            _ => operand.get_string_literal().map_or(Scale::Unknown, super::typed::count_decimal_places),
        };
        Ok(Typed { class: TypeClass::Numeric(scale), ..operand.cast_to(&DataType::Float64) })
    }

    /// Formats a value whose text depends on its class. Any other value is returned for a plain cast to format.
    pub(super) fn convert_to_text(&self, operand: Typed) -> Result<Typed> {
        let scale = match operand.class {
            // `floor` and `trunc` of an Arrow decimal keep the scale of its type.
            TypeClass::Numeric(Scale::Fixed(scale @ ..=38)) if operand.data_type.is_decimal() => {
                return Ok(operand.cast_to(&DataType::Decimal128(38, scale.cast_signed())));
            }
            TypeClass::Numeric(Scale::Fixed(0)) if operand.data_type.is_integer() => return Ok(operand),
            TypeClass::Numeric(Scale::Fixed(scale)) => Some(lit(i64::from(scale))),
            TypeClass::Numeric(Scale::Shortest) => None,
            TypeClass::Numeric(Scale::Unknown) => {
                return plan_err!(
                    "the decimal places of this numeric are not known; write round(value, places) before it becomes text"
                );
            }
            _ => return self.require_day_split(operand),
        };
        self.call(NUMERIC_TEXT, [operand.expression].into_iter().chain(scale), TypeClass::Other)
    }

    /// Guards a use of `operand` that depends on how it is split into days and hours.
    pub(super) fn require_day_split(&self, operand: Typed) -> Result<Typed> {
        match operand.class {
            TypeClass::ComputedDuration => self.call(REQUIRE_UNDER_ONE_DAY, [operand.expression], TypeClass::Other),
            _ => Ok(operand),
        }
    }
}

/// Returns `expression` with a placeholder for each child, and the children in the order of traversal.
fn detach_children(expression: Expr) -> Result<(Expr, Vec<Expr>)> {
    let mut children = Vec::new();
    let template = expression.map_children(|child| {
        children.push(child);
        Ok(Transformed::new(lit(ScalarValue::Null), true, TreeNodeRecursion::Continue))
    })?;
    Ok((template.data, children))
}

pub(super) fn attach_children(template: Expr, children: Vec<Typed>) -> Result<Expr> {
    let mut children = children.into_iter();
    Ok(template
        .map_children(|placeholder| Ok(Transformed::yes(children.next().map_or(placeholder, |it| it.expression))))?
        .data)
}
