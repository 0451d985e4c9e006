//! The statements of `sealstone bench db`, for anything that runs SQLite's SQL.

mod mixed;
mod reads;
mod tpcc;

use sealstone_protocol::store::bench::{Step, Workload};

use crate::sqlite::{Connection, Error, Result, Value};

/// Something that runs a statement, and passes on the values of its rows.
pub trait Sql {
    /// As [`Connection::run`].
    fn run(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        on_value: &mut dyn FnMut(Value<'_>),
    ) -> Result<()>;
}

impl Sql for Connection {
    fn run(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        on_value: &mut dyn FnMut(Value<'_>),
    ) -> Result<()> {
        self.run(sql, values, on_value)
    }
}

/// Part of a workload.
pub struct Phase {
    /// What reports call it. Those of one name add up.
    pub name: &'static str,
    /// Whether it counts, and does not only prepare or check.
    pub is_timed: bool,
    run: fn(&mut Driver<'_>) -> Result<()>,
}

const fn timed(name: &'static str, run: fn(&mut Driver<'_>) -> Result<()>) -> Phase {
    Phase { name, is_timed: true, run }
}

const fn untimed(name: &'static str, run: fn(&mut Driver<'_>) -> Result<()>) -> Phase {
    Phase { name, is_timed: false, run }
}

/// Those of `workload`, in order.
pub fn phases(workload: Workload) -> &'static [Phase] {
    match workload {
        Workload::Reads => reads::PHASES,
        Workload::Mixed => mixed::PHASES,
        Workload::Tpcc => tpcc::PHASES,
    }
}

/// How many transactions the timed phases run, where that is what counts.
pub fn transactions(workload: Workload, bytes: u64) -> Option<u64> {
    (workload == Workload::Tpcc).then(|| tpcc::transactions(bytes))
}

/// Runs a phase, and returns a checksum of all the values that it has read, in their order.
pub fn run(Step { workload, bytes, seed, phase }: Step, sql: &mut dyn Sql) -> Result<u64> {
    let run =
        phases(workload).get(phase).ok_or_else(|| Error::because("there is no such phase"))?.run;
    let mut driver = Driver {
        sql,
        bytes: bytes.min(1 << 46),
        random: mix(seed) ^ mix(!(phase as u64)),
        checksum: 0,
    };
    run(&mut driver).map(|()| driver.checksum)
}

/// The finaliser of SplitMix64.
fn mix(mut word: u64) -> u64 {
    word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

/// What a phase works with.
struct Driver<'a> {
    sql: &'a mut dyn Sql,
    bytes: u64,
    random: u64,
    checksum: u64,
}

impl Driver<'_> {
    fn next(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.random)
    }

    /// Both bounds are included.
    fn between(&mut self, low: i64, high: i64) -> i64 {
        low + ((u128::from(self.next()) * (high - low + 1) as u128) >> 64) as i64
    }

    /// Random lower-case letters.
    fn letters<'t>(&mut self, room: &'t mut [u8]) -> Value<'t> {
        for part in room.chunks_mut(8) {
            let letters = self.next().to_le_bytes().map(|byte| b'a' + byte % 16);
            part.copy_from_slice(&letters[..part.len()]);
        }
        str::from_utf8(room).expect("they are ASCII").into()
    }

    fn each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        mut on_value: impl FnMut(Value<'_>),
    ) -> Result<()> {
        self.sql.run(sql, values, &mut |value| {
            let add = |sum: u64, word: u64| {
                (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            };
            let bytes = match &value {
                Value::Null => &[][..],
                Value::Integer(number) => &number.to_le_bytes(),
                Value::Real(number) => &number.to_le_bytes(),
                Value::Text(text) => text.as_bytes(),
                Value::Blob(bytes) => bytes,
            };
            let (words, rest) = bytes.as_chunks();
            let words = words
                .iter()
                .map(|word| u64::from_le_bytes(*word))
                .chain(rest.iter().map(|&byte| byte.into()));
            self.checksum = words.fold(add(self.checksum, bytes.len() as u64 + 1), add);
            on_value(value);
        })
    }

    fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        self.each(sql, values, |_| ())
    }

    /// With integers for parameters.
    fn with<const N: usize>(&mut self, sql: &str, numbers: [i64; N]) -> Result<()> {
        self.run(sql, &numbers.map(Value::Integer))
    }

    /// The first `M` integers of the result, if it has that many.
    fn ask<const N: usize, const M: usize>(
        &mut self,
        sql: &str,
        numbers: [i64; N],
    ) -> Result<Option<[i64; M]>> {
        let (mut found, mut count) = ([0; M], 0);
        self.each(sql, &numbers.map(Value::Integer), |value| {
            if let (Value::Integer(number), Some(place)) = (value, found.get_mut(count)) {
                (*place, count) = (number, count + 1);
            }
        })?;
        Ok((count == M).then_some(found))
    }

    /// Runs statements that are separated by semicolons.
    fn script(&mut self, script: &str) -> Result<()> {
        script.split(';').try_for_each(|sql| self.run(sql, &[]))
    }

    /// Calls `step` with 1 to `times`, in one transaction.
    fn repeat(
        &mut self,
        times: i64,
        mut step: impl FnMut(&mut Self, i64) -> Result<()>,
    ) -> Result<()> {
        self.script("BEGIN")?;
        (1..=times).try_for_each(|index| step(self, index))?;
        self.script("COMMIT")
    }
}
