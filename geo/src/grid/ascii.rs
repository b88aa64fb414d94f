//! ESRI ASCII grids: names with numbers, then the values from the north-west. Line ends mean nothing.

use std::io::Read;

use weir_text::{decode_text, parse_number};

use super::{Grid, Lattice, or_missing};

const NAMES: [&str; 10] =
    ["ncols", "nrows", "xllcorner", "xllcenter", "yllcorner", "yllcenter", "cellsize", "dx", "dy", "nodata_value"];

/// The format's own default.
const NO_DATA: f64 = -9999.0;

pub(super) fn parse(bytes: &[u8]) -> Result<Grid, String> {
    let mut text = Vec::with_capacity(bytes.len());
    decode_text(bytes).read_to_end(&mut text).map_err(|error| error.to_string())?;
    // DOS programs end a file with Ctrl-Z.
    let mut words = Words { text: text.trim_suffix(b"\x1a"), at: 0 };
    let header = Header::read(&mut words)?;
    let lattice = header.lattice()?;
    let cells = lattice.check()?;
    let promise = format!("its header promises {} by {} = {cells} values", lattice.columns, lattice.rows);
    if cells > (text.len() - words.at).div_ceil(2) {
        return Err(format!("{promise}, too many for its {} bytes; is it cut short?", bytes.len()));
    }
    let no_data = header.get("nodata_value").unwrap_or(NO_DATA);
    let mut values = Vec::with_capacity(cells);
    for word in words.by_ref().take(cells) {
        let Some(value) = number(word) else { return Err(words.not_a_number(word)) };
        values.push(or_missing(value, no_data));
    }
    match values.len() + words.count() {
        found if found < cells => Err(format!("{promise}, but it has only {found}; is it cut short?")),
        found if found > cells => Err(format!("{promise}, but it has {found}")),
        _ => Ok(Grid { lattice, values }),
    }
}

/// ArcGIS writes numbers in the way of the user's locale. A comma after one would be a delimiter.
#[inline]
fn number(word: &[u8]) -> Option<f64> {
    parse_number(word, true).ok().filter(|_| !word.ends_with(b","))
}

#[derive(Clone)]
struct Words<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let start = self.at + self.text[self.at..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let rest = &self.text[start..];
        self.at = start + rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len());
        Some(&self.text[start..self.at])
    }
}

impl Words<'_> {
    fn not_a_number(&self, word: &[u8]) -> String {
        let line = self.text[..self.at].split(|&byte| byte == b'\n').count();
        format!("line {line}: {:?} is not a number", String::from_utf8_lossy(&word[..word.len().min(40)]))
    }
}

struct Header(Vec<(&'static str, f64)>);

impl Header {
    fn read(words: &mut Words) -> Result<Self, String> {
        let mut header = Self(Vec::new());
        while let Some(name) = words.clone().next().and_then(name) {
            let word = words.nth(1).ok_or_else(|| format!("`{name}` has no value"))?;
            if header.get(name).is_some() {
                return Err(format!("its header gives `{name}` twice"));
            }
            header.0.push((name, number(word).ok_or_else(|| words.not_a_number(word))?));
        }
        if header.0.is_empty() {
            return Err("it is neither a GeoTIFF nor an ESRI ASCII grid, which begins with `ncols`".into());
        }
        Ok(header)
    }

    fn get(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    fn lattice(&self) -> Result<Lattice, String> {
        let need = |name| self.get(name).ok_or_else(|| format!("its header lacks `{name}`"));
        let count = |name| match need(name)? {
            count if count >= 1.0 && count.fract() == 0.0 => Ok(count as usize),
            count => Err(format!("`{name}` is {count}, and must be a whole number from 1")),
        };
        let size = |name| self.get(name).map_or_else(|| need("cellsize"), Ok);
        let edge = |corner, centre, size: f64| self.get(centre).map_or_else(|| need(corner), |it| Ok(it - size / 2.0));
        let (columns, rows, width, height) = (count("ncols")?, count("nrows")?, size("dx")?, size("dy")?);
        let (west, south) = (edge("xllcorner", "xllcenter", width)?, edge("yllcorner", "yllcenter", height)?);
        Ok(Lattice { columns, rows, west, north: south + rows as f64 * height, width, height, crs: None })
    }
}

fn name(word: &[u8]) -> Option<&'static str> {
    let variants = [("nodata", "nodata_value"), ("xllcentre", "xllcenter"), ("yllcentre", "yllcenter")];
    let mut spellings = NAMES.into_iter().zip(NAMES).chain(variants);
    spellings.find(|(spelling, _)| word.eq_ignore_ascii_case(spelling.as_bytes())).map(|(_, name)| name)
}
