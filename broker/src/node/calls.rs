//! Carries the calls of clients to the broker that they name, and replies to their requesters.

use bfsiena_wire::{Answer, Blob, BrokerId, Call, Letter, PublisherId, ReplyAddress, ToClient};

use super::matching::Indexes;
use super::net::ConnectionId;
use super::state::State;

impl State {
    pub fn call(&mut self, indexes: &Indexes, client: ConnectionId, call: Call) {
        let number = call.number;
        let answer = match call.at.clone().filter(|name| *name != self.net.name) {
            None => self.answer(indexes, &call),
            Some(name) => {
                let mut brokers = self.net.tree.routes().iter().map(|&(id, _)| id);
                let to = brokers.find(|&id| self.net.topology.name(id) == name);
                let caller = self.home.clients.get(client).map(|client| client.hello.publisher());
                if to.zip(caller).is_some_and(|(to, caller)| {
                    self.net.post_if_clear(to, Letter::Call(caller, call))
                }) {
                    return;
                }
                Answer::Refused(format!("`{name}` is out of reach").into())
            }
        };
        self.net.tell(client, &ToClient::Answer { call: number, answer });
    }

    pub fn reply(&mut self, to: ReplyAddress, event: Blob) {
        self.send_answer(to, Answer::Event(event));
    }

    pub fn take_letter(&mut self, indexes: &mut Indexes, from: BrokerId, letter: Letter) {
        match letter {
            Letter::Tunnel(tunnel, content) => self.take_tunnelled(indexes, from, tunnel, content),
            Letter::Call(client, call) => {
                let answer = self.answer(indexes, &call);
                self.send_answer(ReplyAddress { home: from, client, call: call.number }, answer);
            }
            Letter::Answer(client, call, answer) => self.hand_over(client, call, answer),
        }
    }

    fn send_answer(&mut self, ReplyAddress { home, client, call }: ReplyAddress, answer: Answer) {
        if home == self.net.me {
            self.hand_over(client, call, answer);
        } else {
            self.net.post_if_clear(home, Letter::Answer(client, call, answer));
        }
    }

    fn hand_over(&mut self, client: PublisherId, call: u64, answer: Answer) {
        if let Some(id) =
            self.home.clients.connection_of(client).filter(|&id| self.net.connections.has_room(id))
        {
            self.net.tell(id, &ToClient::Answer { call, answer });
        }
    }
}
