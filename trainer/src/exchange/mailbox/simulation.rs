//! A team's mailboxes under seeded schedules: messages overtake each other, and outlive their generations.

use chessprint_proto::{PayloadKind, v1::Label};
use chessprint_store::Seed;
use futures_util::FutureExt;
use rand::Rng;

use super::{Mailbox, PayloadKey};

const SCHEDULES: u64 = 500;
const GENERATIONS: u64 = 3;
/// Far more than a generation needs.
const MAX_EVENTS: usize = 100_000;
/// The exchanges of a step with three validation batches, for style and then for the other tasks.
const STEP: [PayloadKind; 12] = {
    use PayloadKind::{Embeddings, Gradients, Sums, Validation};
    [
        Validation, Validation, Validation, Embeddings, Gradients, Sums, Gradients, Sums, Gradients, Sums,
        Gradients, Sums,
    ]
};
const ROUNDS: u64 = 2 * STEP.len() as u64;

#[derive(Default)]
struct Member {
    mailbox: Mailbox,
    round: u64,
    has_sent: bool,
    /// The peers that it has received from in this round.
    received: usize,
}

struct Message {
    receiver: usize,
    label: Label,
}

struct Team {
    generation: u64,
    members: Vec<Member>,
    network: Vec<Message>,
}

fn label(generation: u64, round: u64, sender: usize) -> Label {
    let step = 1 + round / STEP.len() as u64;
    let kind = STEP[round as usize % STEP.len()];
    Label { cargo: kind.into(), generation, step, round, sender: sender as u32, ..Label::default() }
}

/// No two are equal, so a payload that is taken for another shows.
fn payload(label: &Label, receiver: usize) -> Vec<u8> {
    format!("{} {} {} {receiver}", label.generation, label.round, label.sender).into_bytes()
}

impl Team {
    /// What is on its way stays so.
    fn start_generation(&mut self, generation: u64) {
        self.generation = generation;
        for member in &mut self.members {
            member.mailbox.reset(generation);
            member.round = 0;
            member.has_sent = false;
            member.received = 0;
        }
    }

    /// A member sends its round's payloads, or takes the next one if that has come.
    fn act(&mut self, rank: usize) {
        let peers: Vec<_> = (0..self.members.len()).filter(|&peer| peer != rank).collect();
        let member = &mut self.members[rank];
        if member.round == ROUNDS {
            return;
        }
        if !member.has_sent {
            for &receiver in &peers {
                self.network.push(Message { receiver, label: label(self.generation, member.round, rank) });
            }
            member.has_sent = true;
            return;
        }
        let expected = label(self.generation, member.round, peers[member.received]);
        let Some(received) = member.mailbox.receive(PayloadKey::of(&expected)).now_or_never() else { return };
        assert_eq!(received, payload(&expected, rank));
        member.received += 1;
        if member.received == peers.len() {
            member.round += 1;
            member.has_sent = false;
            member.received = 0;
        }
    }

    fn deliver(&mut self, index: usize) {
        let Message { receiver, label } = self.network.swap_remove(index);
        let mailbox = &self.members[receiver].mailbox;
        let is_accepted = mailbox.insert(&label, payload(&label, receiver)).is_ok();
        assert_eq!(is_accepted, label.generation == self.generation);
        assert!(mailbox.insert(&label, Vec::new()).is_err(), "a payload has taken the place of another");
    }

    fn run(&mut self, events: usize, rng: &mut impl Rng) {
        for _ in 0..events {
            if self.is_done() {
                return;
            }
            if !self.network.is_empty() && rng.random() {
                self.deliver(rng.random_range(0..self.network.len()));
            } else {
                self.act(rng.random_range(0..self.members.len()));
            }
        }
    }

    fn is_done(&self) -> bool {
        self.members.iter().all(|member| member.round == ROUNDS)
    }
}

#[test]
fn every_payload_reaches_its_own_round_in_any_order_of_delivery() {
    for seed in 0..SCHEDULES {
        let mut rng = Seed(seed).rng();
        let members = (0..2 + seed % 4).map(|_| Member::default()).collect();
        let mut team = Team { generation: 0, members, network: Vec::new() };
        for generation in 1..GENERATIONS {
            team.start_generation(generation);
            team.run(rng.random_range(0..200), &mut rng);
        }
        team.start_generation(GENERATIONS);
        team.run(MAX_EVENTS, &mut rng);
        assert!(team.is_done(), "seed {seed}: the team is deadlocked");
        for member in &team.members {
            assert!(member.mailbox.contents.borrow().payloads.is_empty(), "seed {seed}");
        }
    }
}
