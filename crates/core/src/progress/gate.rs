//! The lock that lets one thread at a time into a rank.
//!
//! It is re-entrant and *biased*: the thread that uses it most enters with plain loads and stores.
//! Any other thread takes a mutex, and first revokes the bias with `membarrier`, which supplies the
//! fence that the favoured thread leaves out. So every thread level is safe, and a program pays for
//! locking only while two threads really take turns.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, compiler_fence};
use std::time::Duration;

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use rustix::event::{EventfdFlags, eventfd};

use super::system;

/// How often a thread takes the mutex undisturbed before it gets the bias. That many lockings cost
/// about as much as one revocation.
const STREAK_FOR_BIAS: u32 = 512;

/// A thread's place as the favoured one. Seats are never freed, as a thread may still read one
/// that has just lost the bias.
struct Seat {
    thread: usize,
    /// How many times the thread is inside by way of the bias. Only it writes this.
    depth: AtomicU32,
    revoked: AtomicBool,
}

static NOBODY: Seat = Seat {
    thread: 0,
    depth: AtomicU32::new(0),
    revoked: AtomicBool::new(true),
};

/// What only the thread inside may touch.
struct Inside {
    /// How many times the mutex's holder is inside.
    depth: u32,
    last_holder: usize,
    streak: u32,
    handovers: u64,
    seats: Vec<&'static Seat>,
    /// The alarms of threads that are asleep in a wait, and spare ones.
    sleepers: Vec<Arc<OwnedFd>>,
    spare_alarms: Vec<Arc<OwnedFd>>,
}

pub struct Gate {
    favoured: AtomicPtr<Seat>,
    mutex: RawMutex,
    holder: AtomicUsize,
    inside: UnsafeCell<Inside>,
}

// SAFETY: `inside` is reached only by the one thread that is inside.
unsafe impl Sync for Gate {}

/// A stay inside a [`Gate`]. Stays end in the reverse of the order in which they began.
pub struct Entered<'a> {
    gate: &'a Gate,
    _on_this_thread: PhantomData<*const ()>,
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.gate.own_seat() {
            // Release: a revoker that reads zero sees all that this thread did inside.
            Some((seat, depth @ 1..)) => seat.depth.store(depth - 1, Release),
            _ => self.gate.leave_locked(),
        }
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl Gate {
    pub const fn new() -> Self {
        Self {
            favoured: AtomicPtr::new((&raw const NOBODY).cast_mut()),
            mutex: RawMutex::INIT,
            holder: AtomicUsize::new(0),
            inside: UnsafeCell::new(Inside {
                depth: 0,
                last_holder: 0,
                streak: 0,
                handovers: 0,
                seats: Vec::new(),
                sleepers: Vec::new(),
                spare_alarms: Vec::new(),
            }),
        }
    }

    #[inline(always)]
    fn favoured(&self) -> &'static Seat {
        // Acquire: sees the seat as it was made. SAFETY: seats live for ever.
        unsafe { &*self.favoured.load(Acquire) }
    }

    /// The favoured seat and its depth, if it is this thread's.
    #[inline(always)]
    fn own_seat(&self) -> Option<(&'static Seat, u32)> {
        let seat = self.favoured();
        // Relaxed: this thread wrote it.
        (seat.thread == system::current_thread()).then(|| (seat, seat.depth.load(Relaxed)))
    }

    #[inline(always)]
    pub fn enter(&self) -> Entered<'_> {
        self.enter_times(1);
        Entered {
            gate: self,
            _on_this_thread: PhantomData,
        }
    }

    #[inline(always)]
    fn enter_times(&self, times: u32) {
        if let Some((seat, depth)) = self.own_seat() {
            // The store must precede the load. With `membarrier` between the revoker's store and
            // load, one of the two threads sees the other. Relaxed suffices beyond that: a seat
            // that is not revoked has had no other thread inside since this one held the mutex.
            seat.depth.store(depth + times, Relaxed);
            compiler_fence(std::sync::atomic::Ordering::SeqCst);
            if !seat.revoked.load(Relaxed) || depth > 0 {
                return;
            }
            // Release: as on leaving, since the revoker may read this store rather than that one.
            seat.depth.store(0, Release);
        }
        self.enter_locked(times);
    }

    /// # Safety
    /// The calling thread is inside, and holds no other such reference.
    #[expect(clippy::mut_from_ref, reason = "the gate is the lock")]
    unsafe fn inside(&self) -> &mut Inside {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.inside.get() }
    }

    #[cold]
    fn enter_locked(&self, times: u32) {
        let me = system::current_thread();
        // Relaxed: only this thread ever stores its own number.
        if self.holder.load(Relaxed) != me {
            self.mutex.lock();
            self.holder.store(me, Relaxed);
            self.revoke();
        }
        // SAFETY: this thread holds the mutex, and the bias is revoked.
        let inside = unsafe { self.inside() };
        inside.depth += times;
        inside.streak = inside.streak.saturating_add(1);
        if std::mem::replace(&mut inside.last_holder, me) != me {
            inside.streak = 0;
            inside.handovers += 1;
        }
    }

    fn revoke(&self) {
        let seat = self.favoured();
        // Relaxed: the mutex orders this among revokers, and the fence for the favoured thread.
        if seat.revoked.swap(true, Relaxed) {
            return;
        }
        system::fence_other_threads();
        let mut looks = 0u32;
        // Acquire: pairs with the favoured thread's leaving.
        while seat.depth.load(Acquire) != 0 {
            looks = looks.saturating_add(1);
            if looks < 100 {
                std::thread::yield_now();
            } else {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    #[cold]
    fn leave_locked(&self) {
        // SAFETY: the caller is inside.
        let inside = unsafe { self.inside() };
        inside.depth -= 1;
        if inside.depth == 0 {
            // The call may have completed what a sleeper waits for.
            inside.wake_sleepers();
            self.unlock();
        }
    }

    /// Lets go of the mutex, keeping the bias if this thread has earned it.
    fn unlock(&self) {
        // SAFETY: the caller holds the mutex.
        let inside = unsafe { self.inside() };
        let earned = inside.streak >= STREAK_FOR_BIAS || inside.seats.is_empty();
        // A favoured thread wakes nobody as it leaves, so nobody may be asleep.
        if earned && inside.sleepers.is_empty() && system::can_fence_other_threads() {
            let seat = inside.seat_of(system::current_thread());
            // Relaxed: revokers take the mutex first. Release: pairs with `favoured`.
            seat.revoked.store(false, Relaxed);
            self.favoured
                .store(std::ptr::from_ref(seat).cast_mut(), Release);
        }
        self.holder.store(0, Relaxed);
        // SAFETY: the caller holds the mutex.
        unsafe { self.mutex.unlock() };
    }

    /// Runs `pause` with the gate open to other threads. The calling thread must be inside.
    pub(crate) fn outside<T>(&self, pause: impl FnOnce() -> T) -> T {
        let depth = match self.own_seat() {
            Some((seat, depth @ 1..)) => {
                // Release: as on leaving.
                seat.depth.store(0, Release);
                depth
            }
            _ => {
                assert_eq!(self.holder.load(Relaxed), system::current_thread());
                // SAFETY: this thread holds the mutex.
                let depth = std::mem::take(&mut unsafe { self.inside() }.depth);
                self.unlock();
                depth
            }
        };
        let result = pause();
        self.enter_times(depth);
        result
    }

    /// Whether other threads have been coming in, so that a waiter must make way for them.
    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        // Relaxed: a hint; the waiter sees it on a later turn at the latest.
        self.favoured().revoked.load(Relaxed)
    }

    /// How often the gate has passed from one thread to another. The caller is inside.
    pub(super) fn handovers(&self) -> u64 {
        // SAFETY: the caller is inside.
        unsafe { self.inside() }.handovers
    }

    /// Wakes the threads that are asleep in a wait. The caller is inside.
    #[inline]
    pub(super) fn wake_sleepers(&self) {
        // SAFETY: the caller is inside.
        unsafe { self.inside() }.wake_sleepers();
    }

    /// Runs `sleep` outside, with a descriptor that another thread makes readable to end it.
    /// There is none if the process is out of descriptors. The caller is inside.
    pub(super) fn sleep<T>(&self, sleep: impl FnOnce(Option<&OwnedFd>) -> T) -> T {
        // SAFETY: the caller is inside, and this reference ends before the gate opens.
        let inside = unsafe { self.inside() };
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        let spare = inside.spare_alarms.pop();
        let alarm = spare.or_else(|| eventfd(0, flags).ok().map(Arc::new));
        inside.sleepers.extend(alarm.clone());
        let result = self.outside(|| sleep(alarm.as_deref()));
        // SAFETY: the thread is inside again.
        let inside = unsafe { self.inside() };
        if let Some(alarm) = alarm {
            match inside
                .sleepers
                .iter()
                .position(|it| Arc::ptr_eq(it, &alarm))
            {
                Some(unrung) => drop(inside.sleepers.swap_remove(unrung)),
                None => drop(rustix::io::read(&alarm, &mut [0; 8])),
            }
            inside.spare_alarms.push(alarm);
        }
        result
    }
}

impl Inside {
    #[inline]
    fn wake_sleepers(&mut self) {
        while let Some(alarm) = self.sleepers.pop() {
            // Only a full counter could refuse this, and every sleep is timed.
            let _ = rustix::io::write(alarm, &1u64.to_ne_bytes());
        }
    }

    fn seat_of(&mut self, thread: usize) -> &'static Seat {
        if let Some(seat) = self.seats.iter().find(|seat| seat.thread == thread) {
            return seat;
        }
        self.seats.push(Box::leak(Box::new(Seat {
            thread,
            depth: AtomicU32::new(0),
            revoked: AtomicBool::new(true),
        })));
        self.seats[self.seats.len() - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_thread_is_inside_while_the_bias_moves() {
        static GATE: Gate = Gate::new();
        // Loaded and stored separately, so that an overlap loses a count.
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let bump = || COUNT.store(std::hint::black_box(COUNT.load(Relaxed)) + 1, Relaxed);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for round in 0..200_000 {
                        let outer = GATE.enter();
                        bump();
                        let inner = GATE.enter();
                        GATE.outside(|| ());
                        bump();
                        drop(inner);
                        drop(outer);
                        if round % 2000 == 0 {
                            std::thread::sleep(Duration::from_micros(50));
                        }
                    }
                });
            }
        });
        assert_eq!(COUNT.load(Relaxed), 4 * 200_000 * 2);
    }

    #[test]
    fn a_thread_left_alone_regains_the_bias() {
        let gate = Gate::new();
        drop(gate.enter());
        std::thread::scope(|scope| drop(scope.spawn(|| drop(gate.enter()))));
        assert!(gate.is_shared());
        (0..=STREAK_FOR_BIAS).for_each(|_| drop(gate.enter()));
        assert_eq!(gate.is_shared(), !system::can_fence_other_threads());
    }
}
