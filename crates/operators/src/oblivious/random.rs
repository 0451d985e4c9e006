//! Secret randomness, stretched from the context's entropy.

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};

use crate::{Context, Result};

pub(super) fn generator(context: &Context<'_>) -> Result<ChaCha20Rng> {
    context.entropy().map(ChaCha20Rng::from_seed)
}

pub(crate) fn random_word(context: &Context<'_>) -> Result<u64> {
    Ok(generator(context)?.next_u64())
}
