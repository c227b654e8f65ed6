-- The tables that shop.py uses: sqlite3 shop.db < shop.sql
CREATE TABLE tenants (tenant TEXT PRIMARY KEY, rules TEXT NOT NULL, api_key TEXT NOT NULL);
CREATE TABLE users (name TEXT PRIMARY KEY, tenant TEXT NOT NULL, token TEXT UNIQUE NOT NULL, is_manager INTEGER NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, paid INTEGER NOT NULL);
CREATE TABLE refunds (order_id INTEGER NOT NULL, amount INTEGER NOT NULL);
CREATE TABLE old_chats (customer TEXT NOT NULL, chat TEXT NOT NULL, role TEXT NOT NULL, content TEXT NOT NULL);
