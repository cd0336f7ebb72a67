//! Collectives (MPI 5.0, chapter 6 and section 8.6). Each is written once, for both of its forms.

/// Defines the blocking and the nonblocking form of each collective.
///
/// Its buffers are borrowed for `'b`. The block checks them and gives the engine's arguments, which
/// the closure after it starts the operation from. Only the arguments' buffers may be passed on.
/// A block after `unless` says whether the call is valid and moves no data, and so needs none of that.
macro_rules! collectives {
    ($(
        $(#[$doc:meta])*
        fn $name:ident / $start:ident<$($item:ident)?>($comm:ident $(, $argument:ident: $kind:ty)* $(,)?)
        $(unless $is_idle:block)? $arguments:block => |$bound:pat_param, $turn:ident| $run:expr;
    )*) => {$(
        $(#[$doc])*
        #[inline]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes, unused_unsafe)]
        pub fn $name<'b, $($item: Data)?>(&self, $($argument: $kind),*) -> Result<()> {
            let $comm = self;
            self.call(stringify!($name), |inner| {
                $(if $is_idle && let Some(skip) = inner.way_to_skip(true) {
                    skip();
                    return Ok(());
                })?
                // SAFETY: the buffers are borrowed until this returns, and have been checked.
                inner.run_one(&$arguments, |$bound, $turn| unsafe { $run })
            })
        }

        #[doc = concat!("Starts [`", stringify!($name), "`](Self::", stringify!($name), ") in a [`scope`](crate::scope()).")]
        #[inline]
        #[allow(unused_unsafe)]
        pub fn $start<'b, $($item: Data)?>(
            &self,
            scope: &'b Scope<'b, '_>,
            $($argument: $kind),*
        ) -> Result<Request<'b>> {
            let $comm = self;
            let request = self.call(stringify!($start), |inner| {
                $(if $is_idle && let Some(skip) = inner.way_to_skip(false) {
                    skip();
                    return Ok(None);
                })?
                // SAFETY: the buffers are borrowed for the scope, and have been checked.
                inner.start_one($arguments, |$bound, $turn| unsafe { $run }).map(Some)
            })?;
            Ok(request.map_or(Request::DONE, |id| scope.adopt(id)))
        }
    )*};
}

mod blocks;
mod movement;
mod neighbor;
mod reduction;

pub use blocks::Part;
