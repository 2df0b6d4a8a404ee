//! All aggregates as one enum, and their states as another, so that a row costs one jump for each
//! call and no allocation.

use std::collections::BTreeMap;

use bfsiena_model::Number;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Point, Skip};
use super::extreme::Extreme;
use super::results::{ToScalar, buckets, frequent};
use crate::aggregate::approx_distinct::{ApproxDistinct, Registers};
use crate::aggregate::approx_quantile::{ApproxQuantile, Buckets};
use crate::aggregate::approx_top_k::{ApproxTopK, Counters};
use crate::aggregate::collect::Collect;
use crate::aggregate::count::Count;
use crate::aggregate::decayed::Decayed;
use crate::aggregate::distinct::Distinct;
use crate::aggregate::end::End;
use crate::aggregate::haar::{Haar, Transform};
use crate::aggregate::histogram::Histogram;
use crate::aggregate::median::Median;
use crate::aggregate::micro_clusters::MicroClusters;
use crate::aggregate::min_wise::MinWise;
use crate::aggregate::reservoir::Reservoir;
use crate::aggregate::stddev::{Moments, Stddev};
use crate::aggregate::sum::{Avg, SumOrNull, Total};
use crate::aggregate::table::{Additive, InsertDelete, InsertOnly};
use crate::aggregate::{Aged, Cluster};
use crate::scalar::{NumberKey, Scalar};
use crate::{Aggregate, Combine, Time};

/// Each entry is `Name(aggregate, state): reader -> input`, where the reader is a method of
/// [`Arguments`], and then how the result becomes a value, unless [`ToScalar`] says so.
macro_rules! functions {
    (combining { $($combining:tt)* } in_order { $($in_order:tt)* }) => {
        functions!(@aggregate $($combining)* $($in_order)*);
        functions!(@combine $($combining)*);
    };
    (@aggregate $($name:ident($aggregate:ty, $state:ty): $read:ident -> $input:ty
        $(, |$this:pat_param, $result:ident| $show:expr)?;)*) => {
        /// An aggregate with its constants.
        pub(super) enum Function { $($name($aggregate)),* }

        /// The state of the [`Function`] of the same name.
        #[derive(Clone, Serialize, Deserialize)]
        pub(super) enum Partial { $($name($state)),* }

        #[allow(clippy::useless_conversion, reason = "only some states are boxed")]
        impl Function {
            pub fn start(&self) -> Partial {
                match self {
                    $(Self::$name(this) => {
                        Partial::$name(Aggregate::<$input>::start(this).into())
                    })*
                }
            }

            #[inline]
            pub fn add(
                &self,
                state: &mut Partial,
                row: &Arguments<'_>,
                time: Time,
            ) -> Result<(), Skip> {
                match (self, state) {
                    $((Self::$name(this), Partial::$name(state)) => {
                        Aggregate::<$input>::add(this, state, &row.$read()?, time);
                    })*
                    _ => mismatch(),
                }
                Ok(())
            }

            pub fn finish(&self, state: &Partial) -> Scalar {
                match (self, state) {
                    $((Self::$name(this), Partial::$name(state)) => {
                        let result = Aggregate::<$input>::finish(this, state);
                        $(let result = { let ($this, $result) = (this, result); $show };)?
                        result.scalar()
                    })*
                    _ => mismatch(),
                }
            }
        }
    };
    (@combine $($name:ident($aggregate:ty, $state:ty): $read:ident -> $input:ty
        $(, |$this:pat_param, $result:ident| $show:expr)?;)*) => {
        impl Function {
            pub fn combines(&self) -> bool {
                matches!(self, $(Self::$name(_))|*)
            }

            pub fn combine(&self, state: &mut Partial, later: &Partial) {
                match (self, state, later) {
                    $((Self::$name(this), Partial::$name(state), Partial::$name(later)) => {
                        Combine::<$input>::combine(this, state, later);
                    })*
                    _ => mismatch(),
                }
            }

            pub fn is_large(&self) -> bool {
                match self {
                    $(Self::$name(this) => Combine::<$input>::is_large(this),)*
                    _ => true,
                }
            }
        }
    };
}

/// What [`End`] keeps.
type Timed<V> = Option<(Time, V)>;

// Every call's state is as large as the largest here, so those above a `Total` are boxed.
functions! {
    combining {
        Count(Count, u64): presence -> u8;
        Sum(SumOrNull, Total): number -> Number;
        Avg(Avg, Total): number -> Number;
        CountDistinct(Distinct<Count>, HashSet<Scalar>): key -> Scalar;
        SumDistinct(Distinct<SumOrNull>, HashSet<NumberKey>): number_key -> NumberKey;
        AvgDistinct(Distinct<Avg>, HashSet<NumberKey>): number_key -> NumberKey;
        Extreme(Extreme, Option<Scalar>): ordered -> Scalar;
        Median(Median, Vec<f64>): number -> Number;
        Stddev(Stddev, Box<Moments>): number -> Number;
        End(End, Timed<Scalar>): value -> Scalar;
        Collect(Collect, Vec<(Time, Scalar)>): value -> Scalar;
        ApproxDistinct(ApproxDistinct, Box<Registers>): key -> Scalar;
        ApproxQuantile(ApproxQuantile, Box<Buckets>): number -> Number;
        ApproxTopK(ApproxTopK, Box<Counters<Scalar>>): key -> Scalar, |_, items| frequent(items);
        InsertOnly(InsertOnly<Scalar>, BTreeMap<Scalar, Timed<Scalar>>): insert -> (Scalar, Scalar);
        InsertDelete(InsertDelete<Scalar>, BTreeMap<Scalar, Timed<Option<Scalar>>>):
            insert_or_delete -> (Scalar, Option<Scalar>);
        Additive(Additive<Number>, BTreeMap<Scalar, Total>): increment -> (Scalar, Number);
        MinWise(MinWise, BTreeMap<u64, Scalar>): key -> Scalar;
        Histogram(Histogram, Vec<u64>): number -> Number,
            |this, counts| buckets(this.bounds(), counts);
    }
    in_order {
        DecayedCount(Decayed, (Time, Aged)): presence -> u8, |_, aged| aged.count;
        DecayedSum(Decayed, (Time, Aged)): number -> Number,
            |_, aged| aged.mean().and(Some(aged.sum));
        DecayedAvg(Decayed, (Time, Aged)): number -> Number, |_, aged| aged.mean();
        Reservoir(Reservoir, (u64, Vec<Scalar>)): value -> Scalar;
        MicroClusters(MicroClusters, Vec<Cluster>): point -> Point;
        Haar(Haar, Transform): number -> Number, |_, synopsis| synopsis.dense();
        HaarSynopsis(Haar, Transform): number -> Number;
    }
}

#[cold]
fn mismatch() -> ! {
    unreachable!("a function gets only states that it started, and combines only if it can")
}
