//! Constants that tie a stored name to its types.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

/// The workflow that keeps a schedule.
pub(crate) const SCHEDULER_NAME: &str = "musher.schedule";
/// The workflow that acts on the runs of a filter. Every engine has it.
pub(crate) const BATCH_NAME: &str = "musher.batch";

macro_rules! typed_name {
    ($(#[$doc:meta])* $name:ident<$($value:ident),+>) => {
        $(#[$doc])*
        pub struct $name<$($value),+> {
            pub(crate) name: Cow<'static, str>,
            types: PhantomData<fn($($value),+) -> ($($value,)+)>,
        }

        impl<$($value),+> $name<$($value),+> {
            /// Declares it under the name that histories will record.
            pub const fn new(name: &'static str) -> Self {
                Self { name: Cow::Borrowed(name), types: PhantomData }
            }

            /// Like [`new`](Self::new), for a name that is only known at run time.
            pub fn named(name: impl Into<String>) -> Self {
                Self { name: Cow::Owned(name.into()), types: PhantomData }
            }

            /// The name that histories record.
            pub fn name(&self) -> &str {
                &self.name
            }
        }

        impl<$($value),+> Clone for $name<$($value),+> {
            fn clone(&self) -> Self {
                Self { name: self.name.clone(), types: PhantomData }
            }
        }

        impl<$($value),+> fmt::Debug for $name<$($value),+> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.name).finish()
            }
        }
    };
}

typed_name! {
    /// Names a workflow with input `I` and output `O`: an async function that is replayed.
    ///
    /// ```
    /// const SHIP: musher::Workflow<u64, String> = musher::Workflow::new("ship");
    /// ```
    Workflow<I, O>
}

typed_name! {
    /// Names an activity with input `I` and output `O`: a function that acts on the world.
    Activity<I, O>
}

typed_name! {
    /// Names a message of type `T` that a run buffers until it receives it.
    Signal<T>
}

typed_name! {
    /// Names a question to a run, with argument `I` and answer `O`. It changes nothing.
    Query<I, O>
}

typed_name! {
    /// Names a request that a run validates, applies to its state and answers.
    Update<I, O>
}

typed_name! {
    /// Names a series of items of type `T` that a run and its activities write, and others
    /// [follow](crate::RunHandle::feed).
    Stream<T>
}

typed_name! {
    /// Names a kind of [`Failure`](crate::Failure) that carries a `T`. Its name is the failure's code.
    ///
    /// ```
    /// const DECLINED: musher::Fault<u32> = musher::Fault::new("declined");
    ///
    /// assert_eq!(DECLINED.with(51).detail(DECLINED), Some(51));
    /// ```
    Fault<T>
}

typed_name! {
    /// Names events of type `T` that are [gathered](crate::Client::debounce) into runs.
    Debounce<T>
}
