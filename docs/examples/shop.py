"""The shop's own accounts and orders, on the tables of shop.sql. Nothing here concerns the agent."""

import sqlite3
from dataclasses import dataclass

from fastapi import HTTPException, Request


@dataclass
class Account:
    db: sqlite3.Connection
    name: str
    tenant: str
    is_manager: bool
    rules: str
    api_key: str

    def refund(self, order: int, amount: int) -> bool:
        query = """INSERT INTO refunds SELECT id, ?1 FROM orders WHERE id = ?2 AND customer = ?3
            AND ?1 BETWEEN 1 AND paid - (SELECT total(amount) FROM refunds WHERE order_id = ?2)"""
        return bool(self.db.execute(query, (amount, order, self.name)).rowcount)

    def old_chat(self, chat: str) -> list[dict[str, str]]:
        rows = self.db.execute("SELECT role, content FROM old_chats WHERE customer = ? AND chat = ?", (self.name, chat))
        return [{"role": role, "content": content} for role, content in rows]


def find_account(*, token: str | None = None, name: str | None = None) -> Account:
    db = sqlite3.connect("shop.db", isolation_level=None, check_same_thread=False)
    query = "SELECT name, tenant, is_manager, rules, api_key FROM users JOIN tenants USING (tenant)"
    if row := db.execute(f"{query} WHERE token = ? OR name = ?", (token, name)).fetchone():
        return Account(db, *row)
    raise HTTPException(401)


def signed_in(request: Request) -> Account:
    return find_account(token=request.headers.get("authorization", "").removeprefix("Bearer "))


def manager(request: Request) -> Account:
    if not (account := signed_in(request)).is_manager:
        raise HTTPException(403)
    return account
