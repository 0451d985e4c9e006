//! Keeps the compiler from undoing the order of an unrolled loop.
//!
//! Left alone, LLVM shortens the life of each value by moving its load down to its use, which
//! interleaves the loads and stores that the loop was unrolled to separate. An empty `asm!` block
//! emits nothing, but its operand must be in a register by then and no store may move above it.

pub(crate) use imp::*;

/// Applies `f` to each item, first to last. Unlike `array::map`, this is always inlined.
#[inline(always)]
pub(crate) fn each<T, U: Copy, const N: usize>(
    items: &[T; N],
    mut f: impl FnMut(&T) -> U,
) -> [U; N] {
    let mut results = [f(&items[0]); N];
    for index in 1..N {
        results[index] = f(&items[index]);
    }
    results
}

/// Calls `f` with each item. LLVM keeps a loop whose body is long, and with it the items on the stack.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn without_loop<T: Copy, const N: usize>(items: [T; N], mut f: impl FnMut(T)) {
    const { assert!(N <= 16) };
    macro_rules! call {
        ($($index:literal)+) => { $(if let Some(&item) = items.get($index) { f(item) })+ };
    }
    call!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

#[cfg(target_arch = "x86_64")]
mod imp {
    use core::arch::asm;
    use core::arch::x86_64::{
        __m128i, _mm_loadl_epi64, _mm_loadu_si128, _mm_storel_epi64, _mm_storeu_si128,
    };
    use core::marker::PhantomData;
    use core::ptr;

    use crate::{Key, Tuple};

    /// Returns `value`, which has been computed by this point of the program.
    #[inline(always)]
    pub(crate) fn computed(mut value: usize) -> usize {
        // SAFETY: the template is a comment.
        unsafe { asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags)) };
        value
    }

    /// Like [`computed`], for 64 bits on any machine.
    #[inline(always)]
    pub(crate) fn computed_word(value: u64) -> u64 {
        computed(value as usize) as u64
    }

    /// Like [`computed`], for a vector.
    #[inline(always)]
    pub(crate) fn computed_vector(mut value: __m128i) -> __m128i {
        // SAFETY: the template is a comment.
        unsafe { asm!("/* {} */", inout(xmm_reg) value, options(nomem, nostack, preserves_flags)) };
        value
    }

    #[inline(always)]
    fn computed_floats(value: __m128i) -> core::arch::x86_64::__m128d {
        let mut value = bytemuck::must_cast(value);
        // SAFETY: the template is a comment.
        unsafe { asm!("/* {} */", inout(xmm_reg) value, options(nomem, nostack, preserves_flags)) };
        value
    }

    /// A tuple loaded into a vector register, leaving the general registers to positions.
    #[derive(Clone, Copy)]
    pub(crate) struct Held<K>(__m128i, PhantomData<K>);

    impl<K: Key> Held<K> {
        #[inline(always)]
        pub(crate) fn load(tuple: &Tuple<K>) -> Self {
            let address = ptr::from_ref(tuple).cast();
            // SAFETY: the load covers exactly the tuple, and needs no alignment.
            let lanes = unsafe {
                if K::BITS == 32 { _mm_loadl_epi64(address) } else { _mm_loadu_si128(address) }
            };
            Self(computed_vector(lanes), PhantomData)
        }

        #[inline(always)]
        pub(crate) fn get(self) -> Tuple<K> {
            bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&self.0)[..size_of::<Tuple<K>>()])
        }

        #[inline(always)]
        pub(crate) fn lanes(self) -> __m128i {
            self.0
        }

        /// Unlike assigning the result of `get`, this is a single store.
        #[inline(always)]
        pub(crate) fn store(self, to: &mut Tuple<K>) {
            let address = ptr::from_mut(to).cast();
            // SAFETY: the store covers exactly the tuple, and needs no alignment.
            unsafe {
                if K::BITS == 32 {
                    _mm_storel_epi64(address, self.0)
                } else {
                    _mm_storeu_si128(address, self.0)
                }
            }
        }
    }

    /// A group of tuples in vector registers, narrow ones two to a register, which saves loads.
    pub(crate) struct HeldGroup<K, const N: usize>([Held<K>; N]);

    impl<K: Key, const N: usize> HeldGroup<K, N> {
        #[inline(always)]
        pub(crate) fn load(group: &[Tuple<K>; N]) -> Self {
            let mut held = [Held(bytemuck::Zeroable::zeroed(), PhantomData); N];
            for index in 0..N {
                held[index] = match group.get(index..index + 2) {
                    _ if K::BITS == 32 && index % 2 == 1 => held[index - 1],
                    Some(pair) if K::BITS == 32 => {
                        let lanes = bytemuck::pod_read_unaligned(bytemuck::cast_slice(pair));
                        Held(computed_vector(lanes), PhantomData)
                    }
                    _ => Held::load(&group[index]),
                };
            }
            Self(held)
        }

        #[inline(always)]
        pub(crate) fn store(&self, index: usize, to: &mut Tuple<K>) {
            if K::BITS == 32 && index % 2 == 1 {
                // As a float, the upper half is stored without a shuffle.
                let [_, upper]: [f64; 2] = bytemuck::must_cast(computed_floats(self.0[index].0));
                // SAFETY: a tuple of this width has eight bytes, and any bits are valid in it.
                unsafe { ptr::from_mut(to).cast::<f64>().write_unaligned(upper) };
            } else {
                self.0[index].store(to);
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod imp {
    use crate::{Key, Tuple};

    #[inline(always)]
    pub(crate) fn computed(value: usize) -> usize {
        value
    }

    #[inline(always)]
    pub(crate) fn computed_word(value: u64) -> u64 {
        value
    }

    #[derive(Clone, Copy)]
    pub(crate) struct Held<K>(Tuple<K>);

    impl<K: Key> Held<K> {
        #[inline(always)]
        pub(crate) fn load(tuple: &Tuple<K>) -> Self {
            Self(*tuple)
        }

        #[inline(always)]
        pub(crate) fn get(self) -> Tuple<K> {
            self.0
        }

        #[inline(always)]
        pub(crate) fn store(self, to: &mut Tuple<K>) {
            *to = self.0;
        }
    }

    pub(crate) struct HeldGroup<K, const N: usize>([Tuple<K>; N]);

    impl<K: Key, const N: usize> HeldGroup<K, N> {
        #[inline(always)]
        pub(crate) fn load(group: &[Tuple<K>; N]) -> Self {
            Self(*group)
        }

        #[inline(always)]
        pub(crate) fn store(&self, index: usize, to: &mut Tuple<K>) {
            *to = self.0[index];
        }
    }
}
