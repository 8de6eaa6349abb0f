-- Turns a connection string into a client's options, by MongoDB's specifications "Connection String" and "URI Options".
--
-- An error never repeats the string's text: a password with an unescaped character could be in any part of it.
local split_authority = require("http.url").split_authority
local unescape = require "skynet.db.internal.unescape"

local MS_PER_TICK = 10

---@param cause string
local function refuse(cause)
	error("bad MongoDB URL: " .. cause, 0)
end

-- Each reader returns an option's value, or nil if the text is invalid.

---@param values table<string, any>
---@return fun(text: string): any
local function one_of(values)
	return function(text)
		return values[text]
	end
end

---@param text string
---@return string?
local function word(text)
	return text ~= "" and text or nil
end

---@param text string
---@return integer?
local function count(text)
	return math.tointeger(tonumber(text:match "^%d+$" or ""))
end

---@param text string
---@return integer|string|nil
local function members(text)
	if text:find "^%-?%d+$" then
		return count(text) ~= 0 and count(text) or nil -- the methods without `safe_` are the way to ask for no reply
	end
	return word(text)
end

local flag = one_of { ["true"] = true, ["false"] = false }
local only_false = one_of { ["false"] = false }

local READERS = {
	appname = word,
	authmechanism = one_of { ["SCRAM-SHA-1"] = "scram_sha1", ["SCRAM-SHA-256"] = "scram_sha256" },
	authsource = word,
	connecttimeoutms = count,
	directconnection = flag,
	journal = flag,
	loadbalanced = only_false,
	maxpoolsize = count,
	readconcernlevel = word,
	readpreference = one_of { primary = true, primaryPreferred = true, secondaryPreferred = true, nearest = true },
	replicaset = word,
	sockettimeoutms = count,
	srvservicename = word,
	ssl = flag,
	timeoutms = count,
	tls = flag,
	tlsallowinvalidcertificates = flag,
	tlsallowinvalidhostnames = only_false,
	tlscafile = word,
	tlscertificatekeyfile = word,
	tlsinsecure = flag,
	w = members,
	wtimeoutms = count,
	-- Options for features that this driver does not have.
	compressors = word,
	heartbeatfrequencyms = count,
	localthresholdms = count,
	maxconnecting = count,
	maxidletimems = count,
	maxstalenessseconds = word,
	minpoolsize = count,
	retryreads = flag,
	retrywrites = flag,
	servermonitoringmode = word,
	serverselectiontimeoutms = count,
	serverselectiontryonce = flag,
	srvmaxhosts = count,
	waitqueuetimeoutms = count,
	zlibcompressionlevel = word,
}

local url = {}

---@param query string
---@return table<string, any> values by their names in lower case
function url.parse_query(query)
	local values = {}
	for pair in query:gmatch "[^&]+" do
		local name, text = pair:match "^(%w+)=(.*)"
		local read = name and READERS[name:lower()]
		local shown = name and not query:find "@" and "the option " .. name or "an option"
		if not read then
			refuse(name and shown .. " is not supported" or "an option is not NAME=VALUE")
		end
		values[name:lower()] = read(unescape(text, refuse))
		if values[name:lower()] == nil then
			refuse(shown .. " has a value that is not supported")
		end
	end
	return values
end

---@param list string
---@return mongo.Address[]
local function parse_hosts(list)
	local hosts = {}
	for text in (list .. ","):gmatch "(.-)," do
		local ok, host, port = pcall(split_authority, text)
		if not ok or port == 0 or text:find ":$" then
			refuse(
				("host %d is not NAME or NAME:PORT; in a password, write / ? @ as %%2F %%3F %%40"):format(#hosts + 1)
			)
		end
		hosts[#hosts + 1] = { host = host:lower(), port = port }
	end
	return hosts
end

---@param values table<string, any>
---@param by_default boolean
---@return boolean|table
local function tls_of(values, by_default)
	local wanted, insecure = values.tls, values.tlsinsecure
	if wanted == nil then
		wanted = values.ssl
	elseif values.ssl == not wanted then
		refuse "tls and ssl disagree"
	end
	if insecure == nil then
		insecure = values.tlsallowinvalidcertificates
	elseif values.tlsallowinvalidcertificates ~= nil or values.tlsallowinvalidhostnames ~= nil then
		refuse "tlsInsecure excludes tlsAllowInvalidCertificates and tlsAllowInvalidHostnames"
	end
	local tls = { cafile = values.tlscafile, certfile = values.tlscertificatekeyfile }
	if insecure ~= nil then
		tls.verify = not insecure
	end
	if next(tls) == nil then
		return wanted or wanted == nil and by_default
	elseif wanted == false then
		refuse "tls is false, but other options need it"
	end
	return tls
end

---@param milliseconds? integer 0 for no limit
---@return number?
local function ticks_of(milliseconds)
	return milliseconds and milliseconds > 0 and milliseconds / MS_PER_TICK or nil
end

---@param values table<string, any>
---@param is_srv boolean
---@return mongo.Options
local function options_of(values, is_srv)
	local write_concern = { w = values.w, j = values.journal, wtimeout = values.wtimeoutms }
	return {
		app_name = values.appname,
		authdb = values.authsource,
		authmod = values.authmechanism,
		connect_timeout = ticks_of(values.connecttimeoutms),
		direct = values.directconnection,
		max_transactions = values.maxpoolsize == 0 and math.huge or values.maxpoolsize,
		read_concern = values.readconcernlevel,
		replica_set = values.replicaset,
		timeout = ticks_of(values.timeoutms or values.sockettimeoutms),
		tls = tls_of(values, is_srv),
		write_concern = next(write_concern) and write_concern,
	}
end

---@param userinfo string
---@return string user
---@return string? password
local function parse_login(userinfo)
	local user, colon, password = userinfo:match "^([^:@]+)(:?)([^:@]*)$"
	if not user then
		refuse "the login is not USER:PASSWORD; in either, write : @ as %3A %40"
	end
	return unescape(user, refuse), colon == ":" and unescape(password, refuse) or nil
end

---@class mongo.ServiceName
---@field host string
---@field service string

---Does no DNS look-up.
---@param text string
---@return mongo.Options options
---@return mongo.ServiceName? srv in place of `options.rs`
function url.parse(text)
	local scheme, authority, path, query = text:match "^([%l+]+)://([^/?]*)/?([^?]*)%??(.*)"
	local is_srv = scheme == "mongodb+srv"
	if scheme ~= "mongodb" and not is_srv then
		refuse "it must start with mongodb:// or mongodb+srv://"
	elseif text:find "%c" then
		refuse "it holds a line break or another control character"
	end
	local userinfo, host_list = authority:match "^(.*)@(.*)"
	local hosts, database = parse_hosts(host_list or authority), word(unescape(path, refuse))
	if path:find "@" or database and database:find '[/\\ "$\0]' then
		refuse "the database's name is not valid; in a password, write / as %2F"
	end
	local values = url.parse_query(query)
	local options = options_of(values, is_srv)
	options.database = database
	if userinfo then
		options.username, options.password = parse_login(userinfo)
	end
	if options.direct and (is_srv or #hosts > 1) then
		refuse "directConnection needs exactly one host"
	elseif is_srv and (#hosts > 1 or hosts[1].port) then
		refuse "mongodb+srv:// takes one name and no port"
	elseif is_srv then
		return options, { host = hosts[1].host:gsub("%.$", ""), service = values.srvservicename or "mongodb" }
	elseif values.srvservicename or values.srvmaxhosts then
		refuse "srvServiceName and srvMaxHosts need mongodb+srv://"
	end
	options.rs = hosts
	return options
end

return url
