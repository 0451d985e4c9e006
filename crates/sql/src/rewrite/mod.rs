//! Changes to a plan that leave its rows as they are. [`Query`](crate::Query) says in what order.

pub(crate) mod decorrelate;
pub(crate) mod distinct;
mod estimate;
pub(crate) mod inline_ctes;
pub(crate) mod join_order;
mod predicates;
pub(crate) mod prune;
pub(crate) mod pushdown;
