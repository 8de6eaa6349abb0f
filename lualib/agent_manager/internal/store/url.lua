-- Takes the setting `agent_store` apart. docs/stores.md describes its forms.
--
-- An error never repeats the setting's text: a password with an unescaped character could be in any part of it.
local split_authority = require("http.url").split_authority
local unescape = require "skynet.db.internal.unescape"

local FORMS = "sqlite:FILE, mysql://USER:PASSWORD@HOST:PORT/DATABASE, redis://HOST:PORT or mongodb://HOST:PORT/DATABASE"

---@type table<string, { scheme: string, port?: integer, tls?: boolean }>
local SERVERS = {
	mysql = { scheme = "mysql", port = 3306 },
	mariadb = { scheme = "mysql", port = 3306 },
	redis = { scheme = "redis", port = 6379 },
	rediss = { scheme = "redis", port = 6379, tls = true },
	mongodb = { scheme = "mongodb" },
	["mongodb+srv"] = { scheme = "mongodb" },
}

---@param cause string
local function refuse(cause)
	error({ code = "refused", message = "bad agent_store: " .. cause }, 0)
end

---@param name string
---@param text string
---@return boolean
local function flag(name, text)
	if text ~= "true" and text ~= "false" then
		refuse(("the option %s must be true or false"):format(name))
	end
	return text == "true"
end

---Sets `tls` and `allow_data_loss`.
---@param url agent_store.Url
---@param query string
---@param needs_tls? boolean
---@return string[] others each as NAME=VALUE
local function take_options(url, query, needs_tls)
	local others, wants_tls, cafile = {}, nil, nil
	for pair in query:gmatch "[^&]+" do
		local name, text = pair:match "^([%w_]+)=(.+)"
		if name == "allow_data_loss" then
			url.allow_data_loss = flag(name, text)
		elseif name == "tls" then
			wants_tls = flag(name, text)
		elseif name == "tls_ca" then
			cafile = unescape(text, refuse)
		elseif not name then
			refuse "an option is not NAME=VALUE"
		elseif url.scheme ~= "mongodb" then
			refuse(("there is no option %s, only tls, tls_ca and allow_data_loss"):format(name))
		else
			others[#others + 1] = pair
		end
	end
	if wants_tls == false and (cafile or needs_tls) then
		refuse(("tls is false, but %s needs it"):format(cafile and "tls_ca" or "rediss://"))
	elseif wants_tls or cafile or needs_tls then
		url.tls = { cafile = cafile }
	elseif wants_tls == false and url.scheme == "mongodb" then
		others[#others + 1] = "tls=false" -- mongodb+srv:// has it on by default
	end
	return others
end

---@param path string taken as it is, without escapes
---@return agent_store.Url
local function parse_file(path)
	if path == "" or path:find "^//" then
		refuse "write sqlite:game.db or sqlite:/var/lib/game.db, with no // after the colon"
	elseif path == ":memory:" then
		refuse "a database in memory would forget every commit; name a file"
	elseif path:find "?" then
		refuse "sqlite: takes a file's path and no options"
	end
	local text = "sqlite:" .. path
	return { scheme = "sqlite", shown = text, text = text, path = path, allow_data_loss = false }
end

---@param url agent_store.Url
---@param address string
---@param default_port integer
local function take_address(url, address, default_port)
	local ok, host, port = pcall(split_authority, address)
	if not ok or port == 0 or address:find ":$" then
		refuse "the server is not HOST or HOST:PORT"
	end
	url.host, url.port = host, port or default_port
end

---@param url agent_store.Url
local function check_names(url)
	if url.scheme == "redis" then
		if not url.path:find "^%d?%d?%d?%d?%d?$" then
			refuse "a Redis database is a number, as in redis://HOST:PORT/0"
		end
	elseif url.path == "" or url.path:find "[/%c]" then
		refuse(("it must name one database, as in %s://HOST:PORT/game"):format(url.scheme))
	elseif url.scheme == "mysql" and not url.user then
		refuse "it must name a user, as in mysql://USER:PASSWORD@HOST:PORT/game"
	end
end

---@param scheme string
---@param rest string what follows the two slashes
---@return agent_store.Url
local function parse_server(scheme, rest)
	local server = SERVERS[scheme]
	local authority, path, query = rest:match "^([^/?]*)/?([^?]*)%??(.*)"
	if rest:find("@", #authority + 1, true) then
		refuse "in a password, write / and ? as %2F and %3F; after the host, write @ as %40"
	end
	local login, address = authority:match "^(.*)@(.*)"
	local user, password = (login or ""):match "^([^:]*):?(.*)"
	address = address or authority
	local url = {
		scheme = server.scheme,
		path = unescape(path, refuse),
		user = user ~= "" and unescape(user, refuse) or nil,
		password = password ~= "" and unescape(password, refuse) or nil,
		allow_data_loss = false,
	}
	local others = table.concat(take_options(url, query, server.tls), "&")
	url.text = ("%s://%s/%s%s"):format(scheme, authority, path, others ~= "" and "?" .. others or "")
	url.shown = ("%s://%s%s/%s"):format(scheme, user ~= "" and user .. "@" or "", address, path)
	if server.port then
		take_address(url, address, server.port)
	else
		local ok, cause = pcall(require("skynet.db.mongo.internal.url").parse, url.text)
		if not ok then
			refuse((tostring(cause):gsub("^bad MongoDB URL: ", "")))
		end
	end
	check_names(url)
	return url
end

local url = { DEFAULT = "sqlite:agents.db" }

---Raises an agent_store.Error with the code "refused".
---@param text? string
---@return agent_store.Url
function url.parse(text)
	text = (text or url.DEFAULT):match "^%s*(.-)%s*$"
	local scheme, rest = text:match "^([%a+]+):(.*)"
	scheme = scheme and scheme:lower()
	if text:find "%c" then
		refuse "it holds a line break or another control character"
	elseif scheme == "sqlite" then
		return parse_file(rest)
	elseif not SERVERS[scheme] or not rest:find "^//" then
		refuse("it must be " .. FORMS)
	end
	return parse_server(scheme, rest:sub(3))
end

return url
