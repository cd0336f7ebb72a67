//! Runs the models. They are no tests of their own crate, which would also run the unit tests of
//! the files that it includes.

macro_rules! models {
    ($($module:ident $(::$inner:ident)?: $names:tt)*) => {
        mod models {
            $(models!(@module $module, weft_models::$module$(::$inner)?, $names);)*
        }
    };
    (@module $module:ident, $path:path, [$($name:ident,)*]) => {
        mod $module {
            use $path as models;
            $(#[test]
            fn $name() {
                models::$name();
            })*
        }
    };
}

models! {
    shm: [
        ring_and_shuttle_keep_one_order,
        a_full_ring_is_written_only_where_it_was_read,
        ranks_that_call_each_other_at_once_share_one_channel,
        no_callers_bit_is_lost,
        a_sleeper_is_woken_once,
        a_message_that_races_with_sleep_is_found_by_the_next_look,
        each_chunk_of_a_shared_copy_is_copied_once,
    ]
    progress: [
        the_bias_is_revoked_during_nested_stays,
        the_bias_moves_while_its_last_owner_enters,
    ]
    coll::node: [
        a_pair_reuses_its_tiny_slots,
        a_pair_passes_pallets_back_and_forth,
        a_root_that_runs_ahead_overwrites_no_unread_slot,
        a_root_that_runs_ahead_overwrites_no_unread_note,
    ]
    rma: [
        conflicting_holders_never_overlap,
        a_waiter_sees_the_release_or_is_woken,
        a_bulk_update_runs_alone,
    ]
}
