//! Answers "the latest value per key" from the newest row groups alone.
//!
//! A row group's dictionary lists its keys. One whose keys all occur in later groups cannot hold any key's latest row.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::logical_expr::{Aggregate, Expr};
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;
use datafusion::parquet::file::statistics::Statistics;
use datafusion::sql::sqlparser::ast::NullTreatment;

use crate::provider::StoredTable;

/// Past this many keys, the remaining row groups are simply read.
const MAX_KEYS: usize = 1 << 20;

/// The text column by which the rows are grouped, if only values of each group's latest row are asked for.
pub(super) fn key(aggregate: &Aggregate, table: &StoredTable) -> Option<String> {
    let is_time = |expr: &Expr| matches!(expr, Expr::Column(column) if Some(&column.name) == table.about.time.as_ref());
    let is_latest = |expr: &Expr| {
        let Expr::AggregateFunction(call) = expr.clone().unalias() else { return false };
        let (given, is_key) = (&call.params, |expr: &Expr| aggregate.group_expr.contains(expr));
        let mut order = given.order_by.iter().filter(|sort| !is_key(&sort.expr));
        let first = order.next().filter(|sort| is_time(&sort.expr));
        // With a second order, or nulls ignored, a row of an earlier group might win.
        let is_plain = given.filter.is_none() && order.next().is_none();
        is_plain
            && given.null_treatment.is_none_or(|nulls| nulls == NullTreatment::RespectNulls.into())
            && match call.func.name() {
                "max" => given.args.iter().all(is_time),
                "last_value" => first.is_some_and(|sort| sort.asc),
                "first_value" => first.is_some_and(|sort| !sort.asc),
                _ => false,
            }
    };
    let [Expr::Column(key)] = &aggregate.group_expr[..] else { return None };
    let is_text = table.schema.field_with_name(&key.name).is_ok_and(|field| field.data_type().is_string());
    (is_text && aggregate.aggr_expr.iter().all(is_latest)).then(|| key.name.clone())
}

/// Leaves out of `files` the row groups that hold no key's latest row.
pub(crate) async fn narrow(
    files: Vec<PartitionedFile>,
    readers: &dyn ParquetFileReaderFactory,
    key: &str,
    time: &str,
) -> Result<Vec<PartitionedFile>> {
    let (mut opened, mut groups) = (Vec::new(), Vec::new());
    for (file, source) in files.iter().enumerate() {
        let mut reader = readers.create_reader(0, source.clone(), None, &Default::default())?;
        let footer = reader.get_metadata(None).await?;
        for (at, group) in footer.row_groups().iter().enumerate() {
            let column = |name: &str| group.columns().iter().find(|column| column.column_path().parts() == [name]);
            let times = match column(time).and_then(ColumnChunkMetaData::statistics) {
                Some(Statistics::Int64(times)) => times.min_opt().copied().zip(times.max_opt().copied()),
                _ => None,
            };
            groups.push((times.unwrap_or((i64::MIN, i64::MAX)), file, at, column(key).cloned()));
        }
        opened.push((reader, ParquetAccessPlan::new_all(footer.num_row_groups())));
    }
    groups.sort_by_key(|((_, last), ..)| std::cmp::Reverse(*last));
    // For each key, a time that one of its rows in a kept group reaches. A steady fleet repeats its dictionary.
    let (mut reached, mut covered) = (HashMap::<Box<[u8]>, i64>::new(), Bytes::new());
    for ((first, last), file, at, column) in groups {
        let (reader, plan) = &mut opened[file];
        let Some(column) = column.filter(|column| is_listed(column) && reached.len() < MAX_KEYS) else { continue };
        let page = reader.get_bytes(column.byte_range().0..column.data_page_offset() as u64).await?;
        if page != covered {
            let Some(dictionary) = unpack(&page, column)? else { continue };
            if !keys(&dictionary).all(|key| reached.get(key).is_some_and(|&time| time >= last)) {
                for key in keys(&dictionary) {
                    reached.entry(key.into()).and_modify(|time| *time = first.max(*time)).or_insert(first);
                }
                continue;
            }
            covered = page;
        }
        plan.skip(at);
    }
    let kept = files.into_iter().zip(opened).filter(|(_, (_, plan))| plan.row_group_index_iter().next().is_some());
    Ok(kept.map(|(file, (_, plan))| file.with_extension(plan)).collect())
}

/// Whether every row's value is in the dictionary.
fn is_listed(column: &ColumnChunkMetaData) -> bool {
    column.dictionary_page_offset().is_some()
        && column.page_encoding_stats_mask().is_some_and(|pages| pages.is_only(Encoding::RLE_DICTIONARY))
        && column.statistics().and_then(Statistics::null_count_opt) == Some(0)
}

fn unpack(page: &Bytes, column: ColumnChunkMetaData) -> Result<Option<Bytes>> {
    let length = page.len() as i64;
    let alone = column.into_builder().set_dictionary_page_offset(Some(0)).set_data_page_offset(length);
    let alone = alone.set_total_compressed_size(length).build()?;
    Ok(match SerializedPageReader::new(Arc::new(page.clone()), &alone, 0, None)?.get_next_page()? {
        Some(Page::DictionaryPage { buf, .. }) => Some(buf),
        _ => None,
    })
}

/// Each has its length before it.
fn keys(mut dictionary: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = dictionary.split_first_chunk()?;
        let key;
        (key, dictionary) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(key)
    })
}
