//! Adapters through which C calls a Fortran subroutine with its arguments by address.
//!
//! Reductions and error handlers need none, since C passes theirs by address too. The C library
//! calls the callbacks of attributes itself, as it has to know each value's language.
//!
//! The functions that make adapters are named after the table's kinds. `INDEX` is the callback's
//! place among those of its call, and `LARGE` says whether the call is the large-count form.

use std::mem::transmute_copy;

use crate::Place;
use crate::arguments::long;

struct State {
    subroutines: [Place; 3],
    /// A generalized request's callbacks get the program's own variable, as on other MPIs.
    extra_state: Place,
    /// A data representation outlives that variable, so its callbacks get a copy.
    initial_state: i64,
}

/// What C is given as the extra state. A generalized request's last callback frees it.
pub unsafe fn state(subroutines: [Place; 3], extra_state: Place) -> Place {
    let state = State {
        subroutines,
        extra_state,
        // SAFETY: see the crate.
        initial_state: unsafe { long(extra_state) },
    };
    Box::into_raw(Box::new(state)).cast()
}

/// Calls a subroutine of the state with these arguments and then `ierror`, which it evaluates to.
macro_rules! call {
    ($state:ident[$index:ident]($($argument:expr => $type:ty),*)) => {{
        let mut ierror = 0;
        // SAFETY: the program passed the subroutine as a callback with these arguments.
        unsafe {
            let subroutine: unsafe extern "C" fn($($type,)* &mut i32) =
                transmute_copy(&$state.subroutines[$index]);
            subroutine($($argument,)* &mut ierror);
        }
        ierror
    }};
}

pub fn grequest_query<const INDEX: usize, const LARGE: bool>(_: Place) -> Place {
    extern "C" fn adapter<const INDEX: usize>(state: &State, status: Place) -> i32 {
        call!(state[INDEX](state.extra_state => Place, status => Place))
    }
    adapter::<INDEX> as Place
}

pub fn grequest_free<const INDEX: usize, const LARGE: bool>(_: Place) -> Place {
    extern "C" fn adapter<const INDEX: usize>(state: Box<State>) -> i32 {
        call!(state[INDEX](state.extra_state => Place))
    }
    adapter::<INDEX> as Place
}

pub fn grequest_cancel<const INDEX: usize, const LARGE: bool>(_: Place) -> Place {
    extern "C" fn adapter<const INDEX: usize>(state: &State, mut complete: i32) -> i32 {
        call!(state[INDEX](state.extra_state => Place, &mut complete => &mut i32))
    }
    adapter::<INDEX> as Place
}

pub fn datarep_extent<const INDEX: usize, const LARGE: bool>(_: Place) -> Place {
    extern "C" fn adapter<const INDEX: usize>(mut datatype: u32, out: Place, state: &State) -> i32 {
        let mut extra = state.initial_state;
        call!(state[INDEX](&mut datatype => &mut u32, out => Place, &mut extra => &mut i64))
    }
    adapter::<INDEX> as Place
}

unsafe extern "C" {
    // By its exported name, whose address is the one that the program has.
    fn mpi_conversion_fn_null_();
    fn mpi_conversion_fn_null_c_();
}

pub fn datarep_conversion<const INDEX: usize, const LARGE: bool>(subroutine: Place) -> Place {
    extern "C" fn adapter<const INDEX: usize, Count>(
        user: Place,
        mut datatype: u32,
        mut count: Count,
        file: Place,
        mut position: i64,
        state: &State,
    ) -> i32 {
        let mut extra = state.initial_state;
        call!(state[INDEX](
            user => Place, &mut datatype => &mut u32, &mut count => &mut Count, file => Place,
            &mut position => &mut i64, &mut extra => &mut i64
        ))
    }
    let nulls = [
        mpi_conversion_fn_null_ as Place,
        mpi_conversion_fn_null_c_ as Place,
    ];
    match LARGE {
        _ if nulls.contains(&subroutine) => std::ptr::null_mut(),
        true => adapter::<INDEX, i64> as Place,
        false => adapter::<INDEX, i32> as Place,
    }
}
