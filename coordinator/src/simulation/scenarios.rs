//! The state machine in particular situations.

use std::{ops::RangeInclusive, time::Duration};

use chessprint_proto::{
    PayloadKind,
    v1::{Activity, Introduction, Label, Phase, State, StepReport, TeamCheck, View, WorkerStatus},
};

use super::world::config;
use crate::machine::{Effect, MemberChange, StateMachine};

/// A machine whose one worker has taken three steps, that worker's id, and its last status.
fn after_three_steps() -> (StateMachine, u64, WorkerStatus) {
    let mut machine = StateMachine::new(config(1), 0, 0, 0);
    let id = machine.join(Introduction::default());
    machine.heartbeat(id, halted(0, &WorkerStatus::default()));
    let records = (1..=3).map(|step| StepReport { step, ..StepReport::default() }).collect();
    let status =
        WorkerStatus { state: Some(State { step: 3, generation: 0 }), records, ..WorkerStatus::default() };
    machine.heartbeat(id, status.clone());
    assert_eq!(machine.view.phase(), Phase::Training);
    assert_eq!(machine.logged_step, 3);
    (machine, id, status)
}

/// The status of a worker that has halted for `generation`, and is otherwise as in `status`.
fn halted(generation: u64, status: &WorkerStatus) -> WorkerStatus {
    WorkerStatus { generation, activity: Activity::Halted.into(), ..status.clone() }
}

/// Each of these workers halts for the current generation, with no state.
fn halt_all(machine: &mut StateMachine, ids: &[u64]) {
    let status = halted(machine.view.generation, &WorkerStatus::default());
    for &id in ids {
        machine.heartbeat(id, status.clone());
    }
}

fn save_checkpoint(machine: &mut StateMachine, generation: u64, step: u64) {
    machine.begin_saving(&Label { generation, step, ..Label::default() }).unwrap();
    machine.finish_saving(PayloadKind::Checkpoint, step);
}

#[test]
fn a_worker_is_dismissed_for_silence_and_not_for_a_slow_step() {
    let (mut machine, id, status) = after_three_steps();
    for second in 1..=100 {
        machine.tick(Duration::from_secs(second));
        machine.heartbeat(id, status.clone());
    }
    // Nor for the time during which the coordinator itself was frozen.
    for second in 1000..=1010 {
        machine.tick(Duration::from_secs(second));
    }
    assert_eq!(machine.view.phase(), Phase::Training);
    assert_eq!(machine.view.generation, 0);

    machine.tick(Duration::from_secs(1011));
    assert!(matches!(machine.effects.last(), Some(Effect::Dismiss { is_unresponsive: true, .. })));
    assert!(machine.check_generation(0).is_err());
}

#[test]
fn a_newcomer_continues_from_its_peer_and_not_from_the_checkpoint() {
    let (mut machine, id, status) = after_three_steps();
    let newcomer = machine.join(Introduction::default());
    machine.heartbeat(newcomer, halted(1, &WorkerStatus::default()));
    machine.heartbeat(id, halted(1, &WorkerStatus { state: status.state, ..WorkerStatus::default() }));
    let team: Vec<_> = machine.view.team.iter().map(|member| (member.id, member.has_state)).collect();
    assert_eq!(machine.view.step, 3);
    assert_eq!(team, [(id, true), (newcomer, false)]);
}

#[test]
fn a_team_that_stays_stuck_is_saved_before_the_run_fails() {
    let (mut machine, id, status) = after_three_steps();
    while machine.view.phase() == Phase::Training {
        for activity in [Activity::Stuck, Activity::Halted] {
            let generation = machine.view.generation;
            machine.heartbeat(id, WorkerStatus { generation, activity: activity.into(), ..status.clone() });
        }
    }
    let generation = machine.view.generation;
    save_checkpoint(&mut machine, generation, 3);
    machine.disconnect(id);
    assert_eq!(machine.view.phase(), Phase::Failed);
    assert_eq!(machine.view.saved, 3);
}

#[test]
fn only_a_full_team_uses_nccl_and_newcomers_leave_it_alone() {
    let mut machine = StateMachine::new(config(2), 0, 0, 0);
    let with_nccl = Introduction { has_nccl: true, ..Introduction::default() };
    let team = [machine.join(with_nccl.clone()), machine.join(with_nccl.clone())];
    halt_all(&mut machine, &team);
    assert_eq!(machine.view.team.len(), 2);
    assert!(machine.view.uses_nccl);

    let spare = machine.join(with_nccl);
    assert_eq!(machine.view.phase(), Phase::Training);

    for id in team {
        machine.disconnect(id);
    }
    halt_all(&mut machine, &[spare]);
    assert_eq!(machine.view.team.len(), 1);
    assert!(!machine.view.uses_nccl);
}

#[test]
fn the_last_worker_saves_before_it_leaves() {
    let (mut machine, id, status) = after_three_steps();
    machine.heartbeat(id, WorkerStatus { is_leaving: true, ..status.clone() });
    machine.heartbeat(id, halted(1, &status));
    assert_eq!(machine.view.phase(), Phase::Saving);
    save_checkpoint(&mut machine, 1, 3);
    machine.heartbeat(id, halted(2, &status));
    assert!(matches!(machine.effects.last(), Some(Effect::Dismiss { is_unresponsive: false, .. })));
}

fn team(machine: &StateMachine) -> Vec<u64> {
    machine.view.team.iter().map(|member| member.id).collect()
}

/// A machine with a team of so many workers, which has taken a step, and their ids.
fn team_of(workers: usize) -> (StateMachine, Vec<u64>) {
    let mut machine = StateMachine::new(config(workers), 0, 0, 0);
    machine.view.ingest = vec!["ingest".into()];
    let introduction = Introduction { checks_team: true, ..Introduction::default() };
    let ids: Vec<_> = (0..workers).map(|_| machine.join(introduction.clone())).collect();
    halt_all(&mut machine, &ids);
    take_step(&mut machine);
    (machine, ids)
}

fn take_step(machine: &mut StateMachine) {
    let records = vec![StepReport { step: machine.logged_step + 1, ..StepReport::default() }];
    let status = WorkerStatus { generation: machine.view.generation, records, ..WorkerStatus::default() };
    machine.heartbeat(team(machine)[0], status);
}

/// Lets the seconds pass, in which each worker sends the status that `status_of` gives.
fn pass(
    machine: &mut StateMachine,
    seconds: RangeInclusive<u64>,
    status_of: impl Fn(u64, &View) -> WorkerStatus,
) {
    for second in seconds {
        machine.tick(Duration::from_secs(second));
        for id in 1..=3 {
            machine.heartbeat(id, status_of(id, &machine.view));
        }
    }
}

#[test]
fn a_newcomer_is_a_spare_until_its_check_of_this_team_has_passed() {
    let (mut machine, _) = team_of(1);
    let newcomer = machine.join(Introduction { checks_team: true, ..Introduction::default() });
    for (generation, fault, phase) in
        [(0, "no answer", Phase::Training), (7, "", Phase::Training), (0, "", Phase::Gathering)]
    {
        let check = Some(TeamCheck { generation, fault: fault.into() });
        machine.heartbeat(newcomer, WorkerStatus { check, ..WorkerStatus::default() });
        assert_eq!(machine.view.phase(), phase);
    }
}

#[test]
fn a_worker_that_keeps_dying_soon_stops_disturbing_the_team() {
    let (mut machine, ids) = team_of(1);
    for second in 1..=20 {
        machine.tick(Duration::from_secs(second));
        let doomed = machine.join(Introduction { name: "node/1".into(), ..Introduction::default() });
        machine.disconnect(doomed);
        halt_all(&mut machine, &ids);
        take_step(&mut machine);
    }
    assert_eq!(machine.view.generation, 2);
}

#[test]
fn the_member_that_cannot_be_called_or_cannot_call_is_suspended() {
    for (unreachable, expected_team) in [(vec![3], [1, 2]), (vec![2, 3], [2, 3])] {
        let (mut machine, ids) = team_of(3);
        machine.heartbeat(
            1,
            WorkerStatus { activity: Activity::Stuck.into(), unreachable, ..WorkerStatus::default() },
        );
        halt_all(&mut machine, &ids);
        assert_eq!(team(&machine), expected_team);
    }
}

#[test]
fn a_member_that_hangs_while_its_heartbeats_go_on_is_dismissed() {
    let (mut machine, _) = team_of(2);
    let only_the_first_halts = |id, view: &View| match view.phase() {
        Phase::Gathering if id == 1 => halted(view.generation, &WorkerStatus::default()),
        _ => WorkerStatus::default(),
    };
    pass(&mut machine, 1..=60, only_the_first_halts);
    assert_eq!(team(&machine), [1, 2]);
    pass(&mut machine, 61..=75, only_the_first_halts);
    assert_eq!(team(&machine), [1]);
    assert!(machine.effects.contains(&Effect::Announce { name: String::new(), change: MemberChange::Hung }));
}

#[test]
fn a_member_without_data_is_suspended_only_if_another_has_some() {
    for (starved, expected_team) in [(&[2][..], &[1][..]), (&[1, 2], &[1, 2])] {
        let (mut machine, _) = team_of(2);
        pass(&mut machine, 1..=25, |id, view| {
            let mut status = WorkerStatus::default();
            if starved.contains(&id) {
                status.ingest_faults.insert("ingest".into(), "no answer".into());
            }
            if view.phase() == Phase::Gathering { halted(view.generation, &status) } else { status }
        });
        assert_eq!(team(&machine), expected_team);
    }
}

#[test]
fn a_newcomer_that_cannot_get_the_state_is_suspended_and_its_holder_is_not() {
    let (mut machine, holder, status) = after_three_steps();
    let newcomer = machine.join(Introduction { checks_team: true, ..Introduction::default() });
    machine
        .heartbeat(newcomer, WorkerStatus { check: Some(TeamCheck::default()), ..WorkerStatus::default() });
    halt_all(&mut machine, &[newcomer]);
    machine.heartbeat(holder, halted(1, &status));
    assert_eq!(team(&machine), [holder, newcomer]);

    let mut stuck = WorkerStatus { generation: 1, unreachable: vec![holder], ..WorkerStatus::default() };
    stuck.set_activity(Activity::Stuck);
    machine.heartbeat(newcomer, stuck);
    halt_all(&mut machine, &[newcomer]);
    machine.heartbeat(holder, halted(2, &status));
    assert_eq!(team(&machine), [holder]);
}

#[test]
fn nccl_is_given_up_when_its_teams_take_no_step() {
    let mut machine = StateMachine::new(config(2), 0, 0, 0);
    let with_nccl = Introduction { has_nccl: true, ..Introduction::default() };
    let ids = [machine.join(with_nccl.clone()), machine.join(with_nccl)];
    let mut uses = Vec::new();
    for attempt in 1..=7 {
        halt_all(&mut machine, &ids);
        uses.push(machine.view.uses_nccl);
        if attempt == 3 || !machine.view.uses_nccl {
            take_step(&mut machine);
        }
        let mut stuck = WorkerStatus { generation: machine.view.generation, ..WorkerStatus::default() };
        stuck.set_activity(Activity::Stuck);
        machine.heartbeat(ids[0], stuck);
    }
    assert_eq!(uses, [true, true, true, true, true, true, false]);
    assert!(machine.effects.contains(&Effect::AnnounceNcclFailure));
}

#[test]
fn a_team_that_has_shrunk_gets_longer_for_its_step() {
    let (mut machine, _) = team_of(3);
    let records = vec![StepReport { step: 2, seconds: 10.0, ..StepReport::default() }];
    machine.heartbeat(1, WorkerStatus { records, ..WorkerStatus::default() });
    machine.disconnect(3);
    halt_all(&mut machine, &[1, 2]);
    let generation = machine.view.generation;
    let state = Some(State { step: 0, generation });
    let at_work = |_, _: &View| WorkerStatus { generation, state, ..WorkerStatus::default() };
    pass(&mut machine, 1..=145, at_work);
    assert_eq!(machine.view.phase(), Phase::Training);
    pass(&mut machine, 146..=155, at_work);
    assert_eq!(machine.view.phase(), Phase::Gathering);
}
