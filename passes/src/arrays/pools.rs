//! Lets reservations that are never live together share their slots, by greedy graph colouring.
//!
//! Each *pool* of them costs the kernel two parameters, however many arrays pass through it.

use treadle_core::draft::Register;
use treadle_runtime::{Reservation, Space};

use super::lifetimes::Interference;

/// A reservation, with the site and the result of the op that it is for.
pub(super) struct Member {
    pub site: usize,
    pub result: Register,
    pub reservation: Reservation,
}

/// Groups reservations, and marks each group as the plan does: only its first states the slots.
pub(super) fn group(all: Vec<Member>, interference: &Interference) -> Vec<Vec<Member>> {
    let mut pools: Vec<Vec<Member>> = vec![];
    for mut member in all {
        let reservation = &member.reservation;
        let admits = |pool: &&mut Vec<Member>| {
            let first = &pool[0].reservation;
            (first.space, reservation.space) == (Space::Local, Space::Local)
                && first.slots == reservation.slots
                && pool.iter().all(|other| !interference.between(member.site, other.site))
        };
        // A pool that holds an array of this size already need not grow.
        let must_grow = |pool: &&mut Vec<Member>| {
            let size = (&reservation.extents, reservation.item_bytes);
            pool.iter()
                .all(|Member { reservation: other, .. }| (&other.extents, other.item_bytes) != size)
        };
        match pools.iter_mut().filter(admits).min_by_key(must_grow) {
            Some(pool) => {
                pool[0].reservation.align = pool[0].reservation.align.max(reservation.align);
                member.reservation.slots = 0;
                pool.push(member);
            }
            None => pools.push(vec![member]),
        }
    }
    pools
}
