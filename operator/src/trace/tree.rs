//! Putting a trace's nodes in the order of a tree. It does no I/O.

use foldhash::HashMap;

use super::{Node, NodeKind};

/// The matching nodes with their ancestors and descendants, and the events. Siblings are in the order of time.
pub(super) fn arrange(mut nodes: Vec<Node>) -> Vec<Node> {
    nodes.sort_by_key(|node| (node.at, node.position.partition, node.position.offset));
    link_replays(&mut nodes);
    let index_of: HashMap<&str, usize> =
        nodes.iter().enumerate().map(|(index, node)| (node.id.as_str(), index)).collect();
    let parents = Vec::from_iter(nodes.iter().map(|node| index_of.get(node.parent.as_deref()?).copied()));

    let mut leads_to_match = vec![false; nodes.len()];
    let mut children = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        if let Some(parent) = parents[index] {
            children[parent].push(index);
        }
        let mut next = (node.matches || node.kind == NodeKind::Event).then_some(index);
        while let Some(ancestor) = next.filter(|ancestor| !leads_to_match[*ancestor]) {
            leads_to_match[ancestor] = true;
            next = parents[ancestor];
        }
    }

    // Any producer can name any parent, so some nodes may form a cycle, which has no top. They come last.
    let tops = (0..nodes.len()).filter(|index| parents[*index].is_none()).chain(0..nodes.len());
    let mut unplaced = Vec::from_iter(nodes.into_iter().map(Some));
    let mut arranged = Vec::new();
    for top in tops.filter(|top| leads_to_match[*top]) {
        let mut pending = vec![(top, 0, false)];
        while let Some((index, level, is_below_match)) = pending.pop() {
            let Some(node) = unplaced[index].take_if(|_| is_below_match || leads_to_match[index]) else { continue };
            pending
                .extend(children[index].iter().rev().map(|child| (*child, level + 1, is_below_match || node.matches)));
            arranged.push(Node { level, ..node });
        }
    }
    arranged
}

/// A record that a replay has staged follows from the letter that was replayed.
fn link_replays(nodes: &mut [Node]) {
    let refusals = nodes.iter().filter(|node| node.kind == NodeKind::Refused);
    let letters: HashMap<_, _> =
        refusals.map(|node| ((node.first_origin.clone(), node.replays), node.id.clone())).collect();
    for node in nodes.iter_mut().filter(|node| node.kind != NodeKind::SetAside && node.replays > 0) {
        if let Some(letter) = letters.get(&(node.first_origin.clone(), node.replays - 1)) {
            node.parent = Some(letter.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use dropgate_records::Origin;

    use super::*;

    fn node(offset: i64, parent: Option<i64>) -> Node {
        Node {
            kind: NodeKind::Drop,
            id: offset.to_string(),
            parent: parent.map(|parent| parent.to_string()),
            level: 0,
            matches: false,
            at: DateTime::UNIX_EPOCH,
            route: String::new(),
            contract: None,
            agent: None,
            run_id: None,
            drop_id: None,
            traceparent: None,
            replays: 0,
            stage: None,
            violation: None,
            closed: None,
            record: None,
            position: Origin { topic: String::new(), partition: 0, offset },
            first_origin: Some(offset.to_string()),
            root: None,
        }
    }

    fn matching(node: Node) -> Node {
        Node { matches: true, ..node }
    }

    fn outline(nodes: Vec<Node>) -> Vec<String> {
        arrange(nodes).iter().map(|node| format!("{}{}", "-".repeat(node.level), node.id)).collect()
    }

    #[test]
    fn a_match_comes_with_its_ancestors_and_descendants_but_not_its_siblings() {
        let nodes =
            vec![node(5, Some(2)), node(4, Some(3)), node(3, Some(1)), matching(node(2, Some(1))), node(1, None)];
        assert_eq!(outline(nodes), ["1", "-2", "--5"]);
    }

    #[test]
    fn a_replay_stands_under_its_letter() {
        let letter = Node { kind: NodeKind::Refused, ..node(2, Some(1)) };
        let replay = Node { replays: 1, first_origin: Some("2".into()), ..node(3, Some(1)) };
        assert_eq!(
            outline(vec![matching(node(1, None)), letter, replay, node(4, Some(3))]),
            ["1", "-2", "--3", "---4"]
        );
    }

    #[test]
    fn a_cycle_and_a_missing_parent_hide_nothing() {
        assert_eq!(
            outline(vec![matching(node(1, Some(2))), node(2, Some(1)), matching(node(3, Some(9)))]),
            ["3", "1", "-2"]
        );
    }
}
